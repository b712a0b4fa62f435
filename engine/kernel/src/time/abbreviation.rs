//! Zone abbreviations, as `strftime`'s `%Z` and Java write them.

/// Each name, the lead over UTC in minutes that it nearly always means, and its other meanings. Names that are more
/// often the first word of a message, such as GET, are left out. Sorted by name.
const TABLE: &[(&str, Option<i16>, &[i16])] = &[
    ("ACDT", Some(630), &[]),
    ("ACST", Some(570), &[]),
    ("ADT", Some(-180), &[]),
    ("AEDT", Some(660), &[]),
    ("AEST", Some(600), &[]),
    ("AKDT", Some(-480), &[]),
    ("AKST", Some(-540), &[]),
    ("ART", Some(-180), &[]),
    ("AST", Some(-240), &[180]),
    ("AWST", Some(480), &[]),
    ("BRST", Some(-120), &[]),
    ("BRT", Some(-180), &[]),
    ("BST", Some(60), &[360]),
    ("CAT", Some(120), &[]),
    ("CDT", Some(-300), &[]),
    ("CEST", Some(120), &[]),
    ("CET", Some(60), &[]),
    ("CLST", Some(-180), &[]),
    ("CLT", Some(-240), &[]),
    ("COT", Some(-300), &[]),
    ("CST", None, &[-360, 480]),
    ("ChST", Some(600), &[]),
    ("EAT", Some(180), &[]),
    ("EDT", Some(-240), &[]),
    ("EEST", Some(180), &[]),
    ("EET", Some(120), &[]),
    ("EST", Some(-300), &[]),
    ("GST", Some(240), &[]),
    ("HDT", Some(-540), &[]),
    ("HKT", Some(480), &[]),
    ("HST", Some(-600), &[]),
    ("ICT", Some(420), &[]),
    ("IDT", Some(180), &[]),
    ("IRST", Some(210), &[]),
    ("IST", None, &[60, 120, 330]),
    ("JST", Some(540), &[]),
    ("KST", Some(540), &[]),
    ("MDT", Some(-360), &[]),
    ("MEST", Some(120), &[]),
    ("MET", Some(60), &[]),
    ("MSK", Some(180), &[]),
    ("MST", Some(-420), &[]),
    ("MYT", Some(480), &[]),
    ("NDT", Some(-150), &[]),
    ("NPT", Some(345), &[]),
    ("NST", Some(-210), &[]),
    ("NZDT", Some(780), &[]),
    ("NZST", Some(720), &[]),
    ("PDT", Some(-420), &[]),
    ("PET", Some(-300), &[]),
    ("PHT", Some(480), &[]),
    ("PKT", Some(300), &[]),
    ("PST", Some(-480), &[]),
    ("SAST", Some(120), &[]),
    ("SGT", Some(480), &[]),
    ("SST", None, &[-660, 480]),
    ("TRT", Some(180), &[]),
    ("WAT", Some(60), &[]),
    ("WEST", Some(60), &[]),
    ("WET", Some(0), &[]),
    ("WIB", Some(420), &[]),
    ("WIT", Some(540), &[]),
    ("WITA", Some(480), &[]),
];

/// The names as numbers in the same order, since the word after every plain line's time is looked up.
const KEYS: [u32; TABLE.len()] = {
    let mut keys = [0; TABLE.len()];
    let mut index = 0;
    while index < keys.len() {
        keys[index] = key(TABLE[index].0.as_bytes());
        assert!(index == 0 || keys[index - 1] < keys[index]);
        index += 1;
    }
    keys
};

/// 0 for a word of a length that no name has.
const fn key(word: &[u8]) -> u32 {
    match *word {
        [first, second, third] => u32::from_be_bytes([first, second, third, 0]),
        [first, second, third, fourth] => u32::from_be_bytes([first, second, third, fourth]),
        _ => 0,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Abbreviation(u8);

impl Abbreviation {
    pub(super) fn find(word: &[u8]) -> Option<Self> {
        KEYS.binary_search(&key(word)).ok().map(|index| Self(index as u8))
    }

    pub fn name(self) -> &'static str {
        TABLE[usize::from(self.0)].0
    }

    /// Its lead over UTC in minutes, unless it is in wide use for several.
    pub fn usual_lead(self) -> Option<i16> {
        TABLE[usize::from(self.0)].1
    }

    /// The leads that it has only where the reader's own zone bears that out.
    pub fn other_leads(self) -> &'static [i16] {
        TABLE[usize::from(self.0)].2
    }
}
