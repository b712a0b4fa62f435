//! YAML as a tree that knows each node's place. Scalars stay text, so that `no` and `1.10` mean what they say.

use crate::settings::document::{Fault, Place};
use saphyr_parser::{Event, Marker, Parser, ScalarStyle};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

const MAX_DEPTH: usize = 16;
/// The most bytes of text and nodes, with each alias counted as what it stands for.
pub(super) const MAX_SIZE: usize = 4 << 20;

pub(super) type Pair = (Key, Rc<Node>);

#[derive(Clone)]
pub(super) struct Key {
    pub(super) text: Rc<str>,
    pub(super) place: Place,
}

pub(super) enum Content {
    Nothing,
    Text(Rc<str>),
    List(Vec<Rc<Node>>),
    Map(Vec<Pair>),
}

pub(super) struct Node {
    pub(super) content: Content,
    pub(super) place: Place,
}

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, saphyr_parser::StrInput<'a>>,
    /// The node of each anchor, with its size.
    anchors: HashMap<usize, (Rc<Node>, usize)>,
    size: usize,
}

fn place(marker: &Marker) -> Place {
    Place { line: marker.line(), column: marker.col() + 1 }
}

pub(super) fn parse(text: &str) -> Result<Rc<Node>, Fault> {
    let mut reader = Reader { text, parser: Parser::new_from_str(text), anchors: HashMap::new(), size: 0 };
    let mut documents = Vec::new();
    while let Some(node) = reader.node(0)? {
        documents.extend(Some(node).filter(|node| !matches!(node.content, Content::Nothing)));
    }
    match &documents[..] {
        [] => Err(Place { line: 1, column: 1 }.fault("the config is empty")),
        [only] => Ok(only.clone()),
        [_, second, ..] => Err(second.place.fault("a config is one YAML document, and this is a second")),
    }
}

impl Reader<'_> {
    /// Gives `None` at the end of a list, a map or the text.
    fn node(&mut self, depth: usize) -> Result<Option<Rc<Node>>, Fault> {
        let (event, place) = loop {
            match self
                .parser
                .next_event()
                .transpose()
                .map_err(|error| self.syntax_fault(place(error.marker()), error.info()))?
            {
                None | Some((Event::StreamEnd | Event::SequenceEnd | Event::MappingEnd, _)) => return Ok(None),
                Some((Event::Nothing | Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd, _)) => {}
                Some((event, span)) => break (event, place(&span.start)),
            }
        };
        let size_before = self.size;
        self.grow(1, place)?;
        let (content, anchor) = match event {
            _ if depth > MAX_DEPTH => return Err(place.fault("this is nested deeper than any setting")),
            Event::Alias(anchor) => {
                let (node, size) =
                    self.anchors.get(&anchor).cloned().ok_or_else(|| place.fault("this alias is inside its anchor"))?;
                return self.grow(size, place).map(|()| Some(node));
            }
            Event::Scalar(.., Some(tag)) if !tag.is_yaml_core_schema() => {
                return Err(place.fault("a value that starts with ! must be in quotes"));
            }
            Event::Scalar(text, ScalarStyle::Plain, anchor, _) if text.is_empty() || text == "~" => {
                (Content::Nothing, anchor)
            }
            Event::Scalar(text, style, anchor, _) => {
                self.grow(text.len(), place)?;
                // A regex written as a block does not mean to end in a newline.
                let is_block = matches!(style, ScalarStyle::Literal | ScalarStyle::Folded);
                (Content::Text(if is_block { text.trim_end_matches('\n') } else { &text }.into()), anchor)
            }
            Event::SequenceStart(anchor, _) => {
                let nodes = std::iter::from_fn(|| self.node(depth + 1).transpose());
                (Content::List(nodes.collect::<Result<_, _>>()?), anchor)
            }
            Event::MappingStart(anchor, _) => (Content::Map(self.pairs(depth + 1)?), anchor),
            _ => return Ok(None),
        };
        let node = Rc::new(Node { content, place });
        self.anchors.insert(anchor, (node.clone(), self.size - size_before));
        Ok(Some(node))
    }

    fn pairs(&mut self, depth: usize) -> Result<Vec<Pair>, Fault> {
        let (mut pairs, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        while let Some(key) = self.node(depth)?
            && let Some(value) = self.node(depth)?
        {
            let Content::Text(text) = &key.content else { return Err(key.place.fault("a key must be text")) };
            if !seen.insert(text.clone()) {
                return Err(key.place.fault(format!("{text} is given twice")));
            } else if &**text != "<<" {
                pairs.push((Key { text: text.clone(), place: key.place }, value));
                continue;
            }
            for source in value.as_list() {
                let Content::Map(inherited) = &source.content else { return Err(key.place.fault("<< takes maps")) };
                merged.extend(inherited.iter().cloned());
            }
        }
        pairs.extend(merged.into_iter().filter(|(key, _)| seen.insert(key.text.clone())));
        Ok(pairs)
    }

    fn grow(&mut self, size: usize, place: Place) -> Result<(), Fault> {
        self.size += size;
        if self.size <= MAX_SIZE {
            Ok(())
        } else {
            Err(place.fault("with its aliases, the config is larger than 4 MiB"))
        }
    }

    fn syntax_fault(&self, place: Place, reason: &str) -> Fault {
        let line = self.text.lines().nth(place.line.saturating_sub(1)).unwrap_or_default();
        let advice = match () {
            () if reason.contains("tab") => "; indent with spaces",
            () if line.contains(['@', '*', '%', '\\', '$']) => "; a value with signs in it may need 'single quotes'",
            () => "",
        };
        place.fault(format!("this is not YAML: {reason}{advice}"))
    }
}

impl Node {
    /// A lone value does for a list of one.
    pub(super) fn as_list(self: &Rc<Self>) -> &[Rc<Self>] {
        if let Content::List(nodes) = &self.content { nodes } else { std::slice::from_ref(self) }
    }
}
