//! From a YAML config to a document. Its keys are those of the flag table.

pub(crate) mod print;
mod tree;

use super::document::{Document, Entry, Fault, Item, PipelineSection, Place};
use super::flag::{Count, Flag, Scope};
use super::flags::{FLAGS, keyed};
use super::values;
use crate::nearest::nearest;
use std::io::{self, Read};
use std::path::Path;
use std::rc::Rc;
use tree::{Content, Key, Node, Pair};

/// The part of a config in which a key stands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Level {
    Top,
    Pipeline,
    Input,
    Output,
}

impl Level {
    pub(super) const ALL: [Self; 4] = [Self::Top, Self::Pipeline, Self::Input, Self::Output];

    pub(super) fn has(self, flag: &Flag) -> bool {
        match flag.scope {
            Scope::Command(_) => false,
            Scope::Run(_) => self == Self::Top,
            Scope::Pipeline(_) => self == Self::Pipeline || (self == Self::Top && flag.long == "state-dir"),
            Scope::Reading(_) => matches!(self, Self::Pipeline | Self::Input),
            Scope::Source | Scope::Listener(..) | Scope::Input(..) => self == Self::Input,
            Scope::To | Scope::Output(..) | Scope::AnyOutput(_) => self == Self::Output,
        }
    }

    fn keys(self) -> Vec<String> {
        let nested: &[&str] = match self {
            Self::Top => &["pipelines"],
            Self::Pipeline => &["inputs", "outputs"],
            Self::Input | Self::Output => &[],
        };
        let mut keys: Vec<_> = FLAGS.iter().filter(|flag| self.has(flag)).map(Flag::key).collect();
        // A flag and its opposite share a key.
        keys.dedup();
        keys.extend(nested.iter().map(|key| (*key).to_owned()));
        keys
    }

    fn place(self) -> &'static str {
        match self {
            Self::Top => "at the top level",
            Self::Pipeline => "in a pipeline",
            Self::Input => "in one of a pipeline's inputs",
            Self::Output => "in one of a pipeline's outputs",
        }
    }

    fn unknown(self, key: &Key) -> Fault {
        let (word, keys) = (&*key.text, self.keys());
        let home = Self::ALL.into_iter().find(|level| level.keys().iter().any(|key| key == word));
        let of_flag = FLAGS.iter().find(|flag| self.has(flag) && flag.long == word.replace('_', "-")).map(Flag::key);
        let advice = match (home, of_flag.as_deref().or(nearest(word, keys.iter().map(String::as_str)))) {
            (Some(home), _) => format!("it belongs {}", home.place()),
            _ if self == Self::Output && values::target(&format!("{word}=x")).is_ok() => {
                format!("write to: {word}=TARGET")
            }
            (None, Some(near)) => format!("did you mean {near}?"),
            (None, None) => format!("the keys here are {}", keys.join(", ")),
        };
        key.place.fault(format!("there is no key {word} {}; {advice}", self.place()))
    }
}

/// Fills a document that has its `config` path.
pub(crate) fn read(path: &Path, document: &mut Document) -> Result<(), Fault> {
    let text = std::fs::File::open(path).and_then(|file| io::read_to_string(file.take(tree::MAX_SIZE as u64 + 1)));
    let text = text.map_err(|error| format!("cannot read the config {}: {error}", path.display()))?;
    if text.len() > tree::MAX_SIZE {
        return Err(format!("the config {} is larger than 4 MiB", path.display()).into());
    }
    let root = tree::parse(text.trim_start_matches('\u{FEFF}'))?;
    for (key, value) in pairs(&root, "a config")? {
        match &*key.text {
            "pipelines" => {
                let sections = pairs(value, "pipelines")?.iter().map(|(name, body)| pipeline(name, body));
                document.pipelines = sections.collect::<Result<_, _>>()?;
            }
            // Keys like this are left alone, so that they can hold anchors.
            extension if extension.starts_with("x-") => {}
            _ => document.entries.extend(entries(Level::Top, key, value)?),
        }
    }
    if document.pipelines.is_empty() { Err(root.place.fault("the config has no pipelines")) } else { Ok(()) }
}

fn pairs<'a>(node: &'a Node, what: &str) -> Result<&'a [Pair], Fault> {
    match &node.content {
        Content::Map(pairs) => Ok(pairs),
        _ => Err(node.place.fault(format!("{what} must be a map, with a line of name: value for each entry"))),
    }
}

fn pipeline(name: &Key, body: &Node) -> Result<PipelineSection, Fault> {
    let (place, name) = (name.place, values::name(&name.text).map_err(|reason| name.place.fault(reason))?);
    let mut section = PipelineSection { name, place: Some(place), ..PipelineSection::default() };
    for (key, value) in pairs(body, "a pipeline")? {
        let items = |level, first| {
            value.as_list().iter().map(move |node| item(level, keyed(first), node)).collect::<Result<Vec<_>, _>>()
        };
        match &*key.text {
            "inputs" => section.inputs = items(Level::Input, "source")?,
            "outputs" => section.outputs = items(Level::Output, "to")?,
            _ => section.entries.extend(entries(Level::Pipeline, key, value)?),
        }
    }
    if section.inputs.is_empty() {
        return Err(place.fault(format!("the pipeline {} has no inputs; '-' is standard input", section.name)));
    }
    if section.outputs.is_empty() {
        section.outputs.push(vec![entry(keyed("to"), "stdout", place)]);
    }
    Ok(section)
}

fn item(level: Level, first: &'static Flag, node: &Rc<Node>) -> Result<Item, Fault> {
    let Content::Map(pairs) = &node.content else { return Ok(vec![scalar(first, node, node.place)?]) };
    let mut item = pairs.iter().map(|(key, value)| entries(level, key, value)).collect::<Result<Vec<_>, _>>()?.concat();
    let at = item.iter().position(|entry| entry.flag.setting == first.setting);
    item[..=at.ok_or_else(|| node.place.fault(format!("this lacks the key {}", first.key())))?].rotate_right(1);
    Ok(item)
}

fn entries(level: Level, key: &Key, value: &Rc<Node>) -> Result<Vec<Entry>, Fault> {
    let flag =
        FLAGS.iter().find(|flag| level.has(flag) && flag.key() == *key.text).ok_or_else(|| level.unknown(key))?;
    let mut entries = Vec::new();
    for node in if flag.count == Count::One { std::slice::from_ref(value) } else { value.as_list() } {
        let (Content::Map(pairs), Count::Pairs) = (&node.content, flag.count) else {
            entries.push(scalar(flag, node, key.place)?);
            continue;
        };
        for (name, value) in pairs {
            entries.push(match value.content {
                _ if name.text.contains('=') => {
                    return Err(name.place.fault(format!("{}: a name can't hold =", key.text)));
                }
                Content::Nothing => entry(flag, &name.text, name.place),
                _ => entry(
                    flag,
                    &format!("{}={}", name.text, scalar(flag, value, name.place)?.value.display()),
                    value.place,
                ),
            });
        }
    }
    Ok(entries)
}

fn scalar(flag: &'static Flag, node: &Node, key_place: Place) -> Result<Entry, Fault> {
    let fault = |place, reason| Err(entry(flag, "", place).fault(reason));
    match &node.content {
        Content::Text(text) => Ok(entry(flag, text, node.place)),
        Content::Nothing => fault(key_place, "its value is missing"),
        Content::List(_) => {
            fault(node.place, "give one value here, and no list; text that starts with [ or - needs 'single quotes'")
        }
        Content::Map(_) => {
            fault(node.place, "give text here, and no map; text with a colon or { needs 'single quotes'")
        }
    }
}

fn entry(flag: &'static Flag, text: &str, place: Place) -> Entry {
    Entry { place: Some(place), ..Entry::new(flag, text) }
}
