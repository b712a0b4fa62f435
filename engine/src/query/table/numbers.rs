//! How the numbers of a CSV file are written: with a decimal point or a decimal comma, and in groups or not.
//!
//! One cell may not tell, so a column is judged as a whole. `1,200` is 1200 above `0.5`, 1.2 above `0,5`, and text
//! above `any`. Alone, it follows the use of the comma in the file's other columns, and without one it is ambiguous.

use std::borrow::Cow;
use std::fmt;

/// Spaces of several widths, and apostrophes, separate groups of digits in either style.
const GROUP_MARKS: [char; 6] = [' ', '\u{A0}', '\u{202F}', '\u{2009}', '\'', '’'];
const MINUS_SIGNS: [char; 2] = ['-', '−'];
const CURRENCY_SIGNS: [char; 5] = ['$', '€', '£', '¥', '₹'];
/// People write these for a number that is missing, so they don't make its column one of text.
const PLACEHOLDERS: [&str; 9] = ["–", "—", "?", "n/a", "na", "nan", "null", "tbd", "unknown"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// The column has text, so no cell of it is rewritten.
    AsWritten,
    DecimalPoint,
    DecimalComma,
}

impl Style {
    /// The decimal mark, and the other of the point and the comma, which may separate groups.
    fn marks(self) -> Option<(char, char)> {
        match self {
            Self::AsWritten => None,
            Self::DecimalPoint => Some(('.', ',')),
            Self::DecimalComma => Some((',', '.')),
        }
    }

    /// Whether a magnitude is a number in this style. One with a leading zero is an id, and no number.
    fn reads(self, magnitude: &str) -> bool {
        let Some((decimal_mark, group_mark)) = self.marks() else { return false };
        let (mantissa, exponent) = magnitude.split_once(['e', 'E']).unwrap_or((magnitude, "+0"));
        let (whole, fraction) = mantissa.split_once(decimal_mark).unwrap_or((mantissa, "0"));
        let is_whole = match whole.chars().find(|letter| !letter.is_ascii_digit()) {
            None => !whole.is_empty(),
            Some(mark) => (mark == group_mark || GROUP_MARKS.contains(&mark)) && is_grouped(whole, mark),
        };
        is_whole
            && (whole == "0" || !whole.starts_with('0'))
            && is_digits(fraction)
            && exponent.strip_prefix(['+', '-']).is_some_and(is_digits)
    }

    /// A number as JSON spells it. Any other cell is given back as it is.
    pub(super) fn plain(self, cell: &str) -> Cow<'_, str> {
        let Some((decimal_mark, group_mark)) = self.marks() else { return cell.into() };
        let Amount { is_negative, magnitude, .. } = Amount::of(cell);
        if !self.reads(magnitude) {
            return cell.into();
        }
        let ungrouped = magnitude.chars().filter(|letter| *letter != group_mark && !GROUP_MARKS.contains(letter));
        let unsigned = ungrouped.map(|letter| if letter == decimal_mark { '.' } else { letter });
        is_negative.then_some('-').into_iter().chain(unsigned).collect()
    }
}

/// A cell, taken apart as if it were a number.
struct Amount<'a> {
    is_negative: bool,
    currency: Option<char>,
    /// What is left without the sign and the currency.
    magnitude: &'a str,
}

impl<'a> Amount<'a> {
    /// The currency may be outside the sign or inside it, as in `$ (5)` and `-$5`.
    fn of(cell: &'a str) -> Self {
        let mut amount = Self { is_negative: false, currency: None, magnitude: cell };
        amount.take_currency();
        amount.take_sign();
        amount.take_currency();
        amount
    }

    /// Accounts write -5 as `(5)` or `5-`.
    fn take_sign(&mut self) {
        let text = self.magnitude;
        let in_brackets = || text.strip_prefix('(')?.strip_suffix(')');
        if let Some(rest) =
            text.strip_prefix(MINUS_SIGNS).or_else(|| text.strip_suffix(MINUS_SIGNS)).or_else(in_brackets)
        {
            self.is_negative = true;
            self.magnitude = rest;
        }
    }

    fn take_currency(&mut self) {
        let text = self.magnitude;
        if let Some(rest) = text.strip_prefix(CURRENCY_SIGNS).or_else(|| text.strip_suffix(CURRENCY_SIGNS)) {
            self.currency = text.chars().find(|letter| CURRENCY_SIGNS.contains(letter));
            self.magnitude = rest.trim();
        }
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the digits are in threes, as in `1,234,567`, or in the Indian twos before the last three, as in `12,34,567`.
fn is_grouped(whole: &str, mark: char) -> bool {
    let Some((higher, last)) = whole.rsplit_once(mark) else { return false };
    let is_in_groups_of = |size: usize| {
        let mut lengths = higher.split(mark).map(str::len);
        lengths.next().is_some_and(|first| first <= size) && lengths.all(|length| length == size)
    };
    whole.split(mark).all(is_digits) && last.len() == 3 && (is_in_groups_of(3) || (mark == ',' && is_in_groups_of(2)))
}

/// A cell, and the offset of its row.
#[derive(Clone)]
pub(super) struct Sample {
    offset: usize,
    cell: String,
}

/// What the cells of a column show. Each sample is the first cell of its kind.
#[derive(Clone, Default)]
pub(super) struct Evidence {
    has_text: bool,
    has_comma: bool,
    currency: Option<char>,
    /// It is a number only with a decimal point, as `1.5` and `1,200,000` are.
    point: Option<Sample>,
    /// It is a number only with a decimal comma, as `1,5` and `1.200,5` are.
    comma: Option<Sample>,
    /// It is like `1.200`.
    doubtful_point: Option<Sample>,
    /// It is like `1,200`.
    doubtful_comma: Option<Sample>,
    /// It is a number in one style only, but is as likely a list, as `22,80,443` is.
    possible_list: Option<Sample>,
}

impl Evidence {
    pub(super) fn add(&mut self, cell: &str, offset: usize, delimiter: u8) {
        if self.has_text {
            return;
        }
        let Amount { currency, magnitude, .. } = Amount::of(cell);
        // Amounts in several currencies would be wrong to add up or compare, so they stay text.
        if currency.is_some_and(|sign| *self.currency.get_or_insert(sign) != sign) {
            self.has_text = true;
            return;
        }
        let has_comma = cell.contains(',');
        self.has_comma |= has_comma;
        let kind = match (Style::DecimalPoint.reads(magnitude), Style::DecimalComma.reads(magnitude)) {
            (false, false) => {
                // The accounting format writes a zero as `$ -`, which has no magnitude.
                self.has_text = !(magnitude.is_empty() || is_placeholder(cell));
                return;
            }
            (true, true) if has_comma => &mut self.doubtful_comma,
            (true, true) if cell.contains('.') => &mut self.doubtful_point,
            (true, true) => return,
            _ if may_be_list(cell, delimiter) => &mut self.possible_list,
            (true, false) => &mut self.point,
            (false, true) if !has_comma && may_be_address_or_version(cell, delimiter) => return,
            (false, true) => &mut self.comma,
        };
        kind.get_or_insert_with(|| Sample { offset, cell: cell.to_owned() });
    }

    /// The style that the column's own cells prove, if they prove just one.
    fn proven(&self) -> Option<Style> {
        match (self.has_text, &self.point, &self.comma) {
            (true, ..) => Some(Style::AsWritten),
            (_, Some(_), None) => Some(Style::DecimalPoint),
            (_, None, Some(_)) => Some(Style::DecimalComma),
            _ => None,
        }
    }
}

/// A spreadsheet's errors, such as `#N/A` and `#DIV/0!`, count too.
fn is_placeholder(cell: &str) -> bool {
    PLACEHOLDERS.iter().any(|known| known.eq_ignore_ascii_case(cell))
        || (cell.starts_with('#') && cell.ends_with(['!', '?', 'A']))
}

/// For a cell that is a number in one style. No item of a list starts with a zero.
fn may_be_list(cell: &str, delimiter: u8) -> bool {
    let mut items = cell.split(',');
    if !items.clone().all(|item| is_digits(item) && !item.starts_with('0')) {
        return false;
    }
    match (items.nth(1), items.next()) {
        // Decimal commas are rare where commas separate the cells, so `8080,8443` does not prove one there.
        (Some(second), None) => delimiter == b',' && second.len() > 2,
        (Some(second), Some(_)) => second.len() == 2,
        (None, _) => false,
    }
}

/// For a cell with several points between groups of three. Semicolons go with decimal commas, and no part of a version
/// starts with a zero.
fn may_be_address_or_version(cell: &str, delimiter: u8) -> bool {
    cell.split('.').count() == 4 || (delimiter != b';' && !cell.contains(".0"))
}

/// Why a column's numbers can't be read.
pub(super) enum Ambiguity {
    /// The cell is one number with a decimal point, and another with a decimal comma.
    TwoReadings(Sample),
    PossibleList(Sample),
    /// The cells contradict each other.
    Mixed {
        earlier: Sample,
        later: Sample,
    },
}

impl Ambiguity {
    pub(super) fn offset(&self) -> usize {
        let (Self::TwoReadings(sample) | Self::PossibleList(sample) | Self::Mixed { later: sample, .. }) = self;
        sample.offset
    }
}

impl fmt::Display for Ambiguity {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TwoReadings(Sample { cell, .. }) => {
                let (whole, decimal) = (cell.replace([',', '.'], ""), cell.replace(',', "."));
                let (digits, suffix) =
                    decimal.split_at(decimal.trim_end_matches(|letter: char| !letter.is_ascii_digit()).len());
                write!(out, "{cell:?}, which may have a thousands separator or decimals; ")?;
                write!(out, "write {whole} or {digits}0{suffix}, and the rest of its column likewise, ")?;
                write!(out, "or give the table as JSON lines if it is text")
            }
            Self::PossibleList(Sample { cell, .. }) => {
                write!(out, "{cell:?}, which may be a number or a list; write the column's numbers without commas")?;
                write!(out, ", or give the table as JSON lines if it is text")
            }
            Self::Mixed { earlier, later } => {
                write!(
                    out,
                    "{:?} below {:?}; write the column's numbers with one decimal mark",
                    later.cell, earlier.cell
                )
            }
        }
    }
}

/// The style of each column of a file.
pub(super) fn settle(columns: &[Evidence], delimiter: u8) -> Vec<Result<Style, Ambiguity>> {
    let proving = |style| columns.iter().filter(move |column| column.proven() == Some(style));
    let has_decimal_commas = proving(Style::DecimalComma).next().is_some();
    let has_decimal_points = proving(Style::DecimalPoint).next().is_some();
    let has_group_commas = proving(Style::DecimalPoint).any(|column| column.has_comma);
    // Spreadsheets separate cells by semicolons where the comma is the decimal mark.
    let points_may_group = has_decimal_commas || (delimiter == b';' && !has_decimal_points);
    let style_of = |column: &Evidence| {
        if let Some(style) = column.proven() {
            return Ok(style);
        }
        if let (Some(point), Some(comma)) = (&column.point, &column.comma) {
            let (earlier, later) = if point.offset < comma.offset { (point, comma) } else { (comma, point) };
            return Err(Ambiguity::Mixed { earlier: earlier.clone(), later: later.clone() });
        }
        match (&column.possible_list, &column.doubtful_comma, &column.doubtful_point) {
            (Some(sample), ..) => Err(Ambiguity::PossibleList(sample.clone())),
            (_, Some(_), None) if has_decimal_commas && !has_group_commas => Ok(Style::DecimalComma),
            (_, Some(_), _) if has_group_commas && !has_decimal_commas => Ok(Style::DecimalPoint),
            (_, Some(sample), _) => Err(Ambiguity::TwoReadings(sample.clone())),
            (.., Some(sample)) if points_may_group => Err(Ambiguity::TwoReadings(sample.clone())),
            _ => Ok(Style::DecimalPoint),
        }
    };
    columns.iter().map(style_of).collect()
}
