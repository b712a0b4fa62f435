//! Finding the values of keys in text, however the pairs are written. Where a value's end is in doubt, more is taken.

use lograil_kernel::caseless::Needle;
use lograil_kernel::classify::Backend;
use std::ops::Range;

#[derive(Clone)]
pub(super) struct Keys {
    /// They are in lower case.
    paths: Vec<String>,
    /// What text must have for each key to be in it: the last part of its path, in each spelling that is searched for.
    needles: Vec<Needle>,
    has_paths: bool,
    found: Vec<Range<usize>>,
}

/// Where keys stand in a chunk. One search of it all is much quicker than one of each record.
#[derive(Default)]
pub(super) struct Places {
    all: Vec<Range<usize>>,
    /// The first that follows the last record which was asked for.
    next: usize,
}

impl Places {
    #[inline]
    pub(super) fn within(&mut self, record: Range<usize>) -> &[Range<usize>] {
        let (before, after) = self.all.split_at(self.next);
        let is_next = before.last().is_none_or(|key| key.start < record.start)
            && after.first().is_none_or(|key| key.start >= record.start);
        let first = if is_next { self.next } else { self.all.partition_point(|key| key.start < record.start) };
        self.next = first + self.all[first..].iter().take_while(|key| key.start < record.end).count();
        &self.all[first..self.next]
    }
}

impl Keys {
    pub(super) fn new(keys: &[String], backend: Backend) -> Result<Self, String> {
        let mut spellings = Vec::new();
        for key in keys {
            let name = key.rsplit('.').next().unwrap_or_default();
            if name.is_empty() || key.contains(|character: char| character.is_control() || "\"\\=".contains(character))
            {
                return Err(format!("{key:?} is no key: it is empty, ends in a dot, or has a quote, a backslash or ="));
            }
            if key.contains(',') {
                return Err(format!("{key:?} has a comma; give each key by itself"));
            }
            spellings.extend(spellings_of(name).ok_or_else(|| format!("{key:?} has too many letters outside ASCII"))?);
        }
        spellings.sort_unstable();
        spellings.dedup();
        Ok(Self {
            paths: keys.iter().map(|key| key.to_lowercase()).collect(),
            needles: spellings.iter().map(|spelling| Needle::new(spelling.as_bytes(), backend)).collect(),
            // JSON may write a slash with a backslash before it.
            has_paths: keys.iter().any(|key| key.contains(['.', '/'])),
            found: Vec::new(),
        })
    }

    /// Whether a field's path ends in one of the keys. That must be a whole word of it, as in `db.password`.
    pub(super) fn covers(&self, path: &[u8]) -> bool {
        let lowercase = (!path.is_ascii()).then(|| String::from_utf8_lossy(path).to_lowercase());
        let path = lowercase.as_deref().map_or(path, str::as_bytes);
        self.paths.iter().any(|key| {
            let Some(start) = path.len().checked_sub(key.len()) else { return false };
            path[start..].eq_ignore_ascii_case(key.as_bytes()) && starts_word(path, start)
        })
    }

    /// Finds, in order, where a key stands as a word.
    #[inline]
    fn search(&mut self, text: &[u8]) {
        self.found.clear();
        for needle in &self.needles {
            needle.find_all(text, |key| {
                if starts_word(text, key.start) && !text.get(key.end).copied().is_some_and(is_word_byte) {
                    self.found.push(key);
                }
            });
        }
        self.found.sort_unstable_by_key(|key| key.start);
    }

    pub(super) fn find_places(&mut self, chunk: &[u8], places: &mut Places) {
        self.search(chunk);
        std::mem::swap(&mut self.found, &mut places.all);
        places.next = 0;
    }

    /// Adds where the keys' values are in the JSON at `record`, which has `keys`. Gives `None` if a key
    /// stands anywhere but before a value of the JSON, such as inside a string.
    #[inline]
    pub(super) fn find_json_values(
        &self,
        text: &[u8],
        record: Range<usize>,
        keys: &[Range<usize>],
        values: &mut Vec<Range<usize>>,
    ) -> Option<()> {
        if self.has_paths && (!keys.is_empty() || text[record.clone()].contains(&b'\\')) {
            return None;
        }
        let json = &text[..record.end];
        for key in keys {
            if values.last().is_some_and(|value| key.start < value.end) {
                continue;
            }
            let start = json.len() - json.get(key.end..)?.strip_prefix(b"\":")?.trim_ascii_start().len();
            let end = match json.get(start)? {
                b'"' => (end_of_quoted(json, start + 1, Quote { mark: b'"', backslashes: 0 }) + 1).min(json.len()),
                b'{' | b'[' => end_of_brackets(json, start),
                b'-' | b'0'..=b'9' | b't' | b'f' | b'n' => start + len_before(&json[start..], b",}]"),
                _ => return None,
            };
            // Anything else after a value shows that this is not JSON after all.
            json.get(end).filter(|next| b",} ".contains(next))?;
            values.push(start..end);
        }
        Some(())
    }

    /// Adds where the keys' values are in any text.
    pub(super) fn find_values(&mut self, text: &[u8], values: &mut Vec<Range<usize>>) {
        self.search(text);
        let (mut passed, mut is_in_string, mut string_end) = (0, false, 0);
        for key in &self.found {
            if key.start < passed {
                continue;
            }
            let quotes = memchr::memchr_iter(b'"', &text[passed..key.start]).map(|at| passed + at);
            is_in_string ^= quotes.filter(|&at| backslashes_before(text, at) == 0).count() % 2 == 1;
            passed = key.start;
            if is_in_string && string_end < key.end {
                string_end = next_closing_quote(text, key.end);
            }
            let place = if is_in_string { Place::InString { end: string_end } } else { Place::Open };
            if let Some(value) = value_after(text, key.clone(), place) {
                let quotes = memchr::memchr_iter(b'"', &text[passed..value.start]).map(|at| passed + at);
                is_in_string ^= quotes.filter(|&at| backslashes_before(text, at) == 0).count() % 2 == 1;
                passed = value.end;
                values.push(value);
            }
        }
    }
}

/// A search ignores the case of ASCII alone, so other letters are spelled in both of theirs. `None` if that is too many.
fn spellings_of(name: &str) -> Option<Vec<String>> {
    name.chars().try_fold(vec![String::new()], |starts, letter| {
        let cases = match letter.is_ascii() {
            true => vec![letter.to_ascii_lowercase().to_string()],
            false => vec![letter.to_lowercase().to_string(), letter.to_uppercase().to_string()],
        };
        let mut longer: Vec<_> =
            starts.iter().flat_map(|start| cases.iter().map(move |case| format!("{start}{case}"))).collect();
        longer.dedup();
        (longer.len() <= 1024).then_some(longer)
    })
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// An escape such as `\n` or `%26` ends in a letter or a digit, and is no part of the word after it.
fn starts_word(text: &[u8], at: usize) -> bool {
    match &text[..at] {
        [.., b'\\', b'n' | b'r' | b't' | b'f' | b'b'] | [.., b'%', b'0'..=b'7', _] | [] => true,
        [.., b'\\', b'u', _, _, _, _] | [.., b'\\', b'x', _, _] => true,
        [.., last] => !is_word_byte(*last),
    }
}

fn len_before(text: &[u8], stops: &[u8]) -> usize {
    text.iter().position(|byte| stops.contains(byte)).unwrap_or(text.len())
}

fn backslashes_before(text: &[u8], at: usize) -> usize {
    text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Open,
    /// An odd number of double quotes comes before it. A value with no quotes of its own stops at the string's end.
    InString {
        end: usize,
    },
}

impl Place {
    /// As much of `text` as a value with no quotes of its own can reach.
    fn bound(self, text: &[u8]) -> &[u8] {
        if let Self::InString { end } = self { &text[..end] } else { text }
    }
}

/// Where the first quote from `start` on is that ends a word, or else the end of all.
fn next_closing_quote(text: &[u8], start: usize) -> usize {
    let closes = |&at: &usize| {
        backslashes_before(text, at).is_multiple_of(2) && text.get(at + 1).is_none_or(|next| b" ,}]\r\n".contains(next))
    };
    memchr::memchr_iter(b'"', &text[start..]).map(|len| start + len).find(closes).unwrap_or(text.len())
}

/// A line may have many pairs and no space. Calling this for each of them would take quadratic time.
fn first_word(text: &[u8]) -> &[u8] {
    &text[..len_before(text, b" \t\r\n")]
}

/// A quote has one backslash before it inside a string, three inside a string in a string, and so on.
#[derive(Clone, Copy)]
struct Quote {
    mark: u8,
    backslashes: usize,
}

impl Quote {
    fn at(text: &[u8], at: usize) -> Option<Self> {
        let backslashes = text[at..].iter().take_while(|&&byte| byte == b'\\').count();
        text.get(at + backslashes).filter(|mark| b"\"'`".contains(mark)).map(|&mark| Self { mark, backslashes })
    }

    fn len(self) -> usize {
        self.backslashes + 1
    }
}

/// Where the text ends that starts after an opening quote. With no closing one, that is the end of all.
#[inline]
fn end_of_quoted(text: &[u8], start: usize, quote: Quote) -> usize {
    let mut from = start;
    while let Some(at) = memchr::memchr(quote.mark, &text[from..]).map(|found| from + found) {
        from = at + 1;
        let backslashes = backslashes_before(&text[start..], at - start);
        if backslashes % (2 * quote.len()) != quote.backslashes {
            continue;
        }
        // SQL and CSV write a quote inside a string twice.
        if text.get(from) == Some(&quote.mark)
            && quote.backslashes == 0
            && (at > start || text.get(from + 1).is_some_and(|&byte| is_word_byte(byte)))
        {
            from += 1;
            continue;
        }
        return at - quote.backslashes;
    }
    text.len()
}

/// Where the value ends that starts with a bracket.
fn end_of_brackets(text: &[u8], mut at: usize) -> usize {
    let mut depth = 0_usize;
    while let Some(byte) = text.get(at) {
        match (byte, Quote::at(text, at)) {
            (_, Some(quote)) => at = end_of_quoted(text, at + quote.len(), quote) + quote.backslashes,
            // A run of backslashes is passed at once, since each would look at all that follow it.
            (b'\\', None) => at += text[at..].iter().take_while(|&&byte| byte == b'\\').count() - 1,
            (b'{' | b'[' | b'(', _) => depth += 1,
            (b'}' | b']' | b')', _) if depth == 1 => return at + 1,
            (b'}' | b']' | b')', _) => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    text.len()
}

/// The value that follows a key, as in `key=a`, `key: a b`, `"key": "a"`, `key => 'a'`, `[key]=a`, `--key a` or `<key>a</key>`.
fn value_after(text: &[u8], key: Range<usize>, place: Place) -> Option<Range<usize>> {
    let before = key.start.checked_sub(1).map(|at| text[at]);
    if let Some(value) = element_content(text, key.clone()).or_else(|| option_argument(text, key.clone(), place)) {
        return Some(value);
    }
    let key_quote = Quote::at(text, key.end);
    let after_key = &text[key.end + key_quote.map_or(0, Quote::len)..];
    let after_key =
        [&b"]"[..], b"%5D", b"%22"].iter().find_map(|end| after_key.strip_prefix(*end)).unwrap_or(after_key);
    let at_separator = after_key.trim_ascii_start();
    let separators = [&b"=>"[..], b":=", b"=", b":", b"%3D", b"%3d", b"%3A", b"%3a"];
    let separator = separators.into_iter().find(|separator| at_separator.starts_with(separator))?;
    let after_separator = &at_separator[separator.len()..];
    let rest = if key_quote.is_some() { after_separator.trim_ascii_start() } else { skip_blanks(after_separator) };
    let start = text.len() - rest.len();
    // In `key= other=1` the value is empty.
    let is_spaced_after_only = rest.len() < after_separator.len() && at_separator.len() == after_key.len();
    if separator == b"="
        && is_spaced_after_only
        && first_word(rest).iter().rev().skip_while(|&&byte| byte == b'=').any(|&byte| byte == b'=')
    {
        return None;
    }
    if separator == b":"
        && key_quote.is_none()
        && let Some(block) = block_below(text, key.start, start)
    {
        return Some(block);
    }
    // Python marks the kind of a string with a letter before its quote.
    let start_of_quote = start + usize::from(matches!(rest, [b'b' | b'u' | b'r', b'\'', ..]));
    if let Some(quote) = Quote::at(text, start_of_quote) {
        let start = start_of_quote;
        // In `msg="enter your password:" user=a`, the quote closes the string that the key is in.
        let closes_string =
            place != Place::Open && key_quote.is_none() && matches!(rest, [b'"'] | [b'"', b' ' | b',' | b'}', ..]);
        return (!closes_string).then(|| start + quote.len()..end_of_quoted(text, start + quote.len(), quote));
    }
    let text = if key_quote.is_some() { text } else { place.bound(text) };
    let rest = text.get(start..)?;
    let len = match rest.first()? {
        b'{' | b'[' | b'(' => {
            let len = end_of_brackets(text, start) - start;
            // With more of a word after it, the bracket was just the first character of a password.
            len + if key_quote.is_some() { 0 } else { len_before(&rest[len..], b" \t\r\n\",") }
        }
        _ if key_quote.is_some() => len_before(rest, b",}]\r\n"),
        _ if separator == b":" => len_before(rest, b"\r\n"),
        _ if matches!(before, Some(b'?' | b'&')) => len_before(rest, b"& \t\r\n"),
        _ => match first_word(rest) {
            scheme if scheme.eq_ignore_ascii_case(b"bearer") || scheme.eq_ignore_ascii_case(b"basic") => {
                let credentials = skip_blanks(&rest[scheme.len()..]);
                rest.len() - credentials.len() + first_word(credentials).len()
            }
            word => word.len(),
        },
    };
    Some(start..start + len)
}

/// What follows `<key>`, `<key type="a">` or `<prefix:key>`, up to the next closing tag.
fn element_content(text: &[u8], key: Range<usize>) -> Option<Range<usize>> {
    /// Only this much is looked at for the end of the tag, so that many keys don't take quadratic time.
    const LONGEST_ATTRIBUTES: usize = 1024;
    let before = &text[..key.start];
    let without_prefix = before.strip_suffix(b":").map_or(before, |before| {
        &before[..before.len() - before.iter().rev().take_while(|&&byte| is_word_byte(byte)).count()]
    });
    let after = without_prefix.ends_with(b"<").then(|| &text[key.end..text.len().min(key.end + LONGEST_ATTRIBUTES)])?;
    let attributes = &after[..memchr::memchr(b'>', after)?];
    let start = key.end + attributes.len() + 1;
    let end = || memchr::memmem::find(&text[start..], b"</").map_or(text.len(), |len| start + len);
    // An attribute may be the secret itself, so they go too.
    match attributes {
        [] => Some(start..end()),
        [first, ..] if !first.is_ascii_whitespace() || !attributes.contains(&b'=') => None,
        [.., b'/'] => Some(key.end + 1..start - "/>".len()),
        _ => Some(key.end + 1..end()),
    }
}

/// What follows `--key ` or `--db-key ` in a command line, unless that is another option.
fn option_argument(text: &[u8], key: Range<usize>, place: Place) -> Option<Range<usize>> {
    let rest = skip_blanks(text[key.end..].strip_prefix(b" ")?);
    let name_len = text[..key.start].iter().rev().take_while(|&&byte| is_word_byte(byte) || byte == b'-').count();
    let start = text[key.start - name_len..].starts_with(b"--").then_some(text.len() - rest.len())?;
    match Quote::at(text, start) {
        Some(quote) => Some(start + quote.len()..end_of_quoted(text, start + quote.len(), quote)),
        None if matches!(rest, [b'-', b'-', ..] | [b'=' | b':', ..]) => None,
        None => Some(start..start + first_word(place.bound(text).get(start..)?).len()),
    }
}

/// The value on the lines below a key, if its own line has nothing from `start` on, or only YAML's `|` or `>`. That is the
/// next line, and those that are indented further than the key's or are items of a list.
fn block_below(text: &[u8], key_start: usize, start: usize) -> Option<Range<usize>> {
    let indicator_len = match &text[start..] {
        [b'|' | b'>', rest @ ..] => 1 + rest.iter().take(2).take_while(|byte| b"+-123456789".contains(byte)).count(),
        _ => 0,
    };
    let below = skip_blanks(&text[start + indicator_len..]);
    below.first().filter(|byte| b"\r\n".contains(byte))?;
    let indent = |line: &[u8]| line.len() - skip_blanks(line).len();
    let key_indent = indent(&text[memchr::memrchr(b'\n', &text[..key_start]).map_or(0, |newline| newline + 1)..]);
    let value = below.trim_ascii_start();
    let mut lines = value.split_inclusive(|&byte| byte == b'\n');
    let goes_on = |line: &&[u8]| {
        indent(line) > key_indent || line.trim_ascii().is_empty() || line[indent(line)..].starts_with(b"- ")
    };
    let len = lines.next()?.len() + lines.take_while(goes_on).map(<[u8]>::len).sum::<usize>();
    let start = text.len() - value.len();
    Some(start..start + value[..len].trim_ascii_end().len())
}

fn skip_blanks(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|byte| b" \t".contains(byte)).count()..]
}
