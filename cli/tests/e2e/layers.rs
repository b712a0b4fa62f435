//! The direction of imports, in the sources of the engine and the command.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// The path of a module or an item, from the root of its crate.
type ModulePath = Vec<String>;

/// A module imports only from the rows above its own.
const ENGINE: &[&[&str]] = &[
    &["base"],
    &["config"],
    &["record"],
    &["net"],
    &["state"],
    &["query", "input", "output"],
    &["runtime"],
    &["simulation", "internals"],
];
const COMMAND: &[&[&str]] =
    &[&["environment", "nearest", "threads"], &["messages"], &["settings"], &["exit"], &["admin"], &["service"]];

#[derive(Default)]
struct Sources {
    /// For each file's module, the paths within the crate that it names.
    imports: BTreeMap<ModulePath, Vec<ModulePath>>,
    folders: BTreeSet<ModulePath>,
}

impl Sources {
    fn of(crate_directory: &str) -> Self {
        let mut sources = Self::default();
        sources.read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(crate_directory).join("src"), &[]);
        sources
    }

    fn read(&mut self, directory: &Path, folder: &[String]) {
        for path in directory.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let module = [folder, &[path.file_stem().unwrap().to_str().unwrap().to_owned()]].concat();
            match path.file_name().unwrap().to_str().unwrap() {
                _ if path.is_dir() => {
                    self.read(&path, &module);
                    self.folders.insert(module);
                }
                "lib.rs" | "main.rs" => {}
                "mod.rs" => self.add(folder, &std::fs::read_to_string(&path).unwrap()),
                name if name.ends_with(".rs") => self.add(&module, &std::fs::read_to_string(&path).unwrap()),
                _ => {}
            }
        }
    }

    fn add(&mut self, module: &[String], source: &str) {
        // A module of tests has a `super` of its own, and comes last.
        let code = source.split("mod tests {").next().unwrap().lines().filter(|line| !line.trim().starts_with("//"));
        let code = code.collect::<String>().replace("pub(in crate", "");
        let starts = code.match_indices("crate::").chain(code.match_indices("super::"));
        let starts = starts.filter(|(at, _)| !code[..*at].ends_with("::"));
        let paths = starts.flat_map(|(at, _)| read_tree(&mut &code[at..], module.to_vec()));
        self.imports.insert(module.to_vec(), paths.collect());
    }

    fn upward_imports(&self, rows: &[&[&str]]) -> Vec<String> {
        let row = |path: &ModulePath| rows.iter().position(|row| row.contains(&path[0].as_str()));
        let mut faults = Vec::new();
        for (module, paths) in &self.imports {
            let own = row(module).unwrap_or_else(|| panic!("{} has no row", module[0]));
            // A name that the root exports could be from any row, so only the last row may use one.
            let is_above = |path: &ModulePath| row(path).map_or(own == rows.len() - 1, |other| other < own);
            let upward = paths.iter().filter(|path| path[0] != module[0] && !is_above(path));
            faults.extend(upward.map(|path| format!("{} imports {}", module.join("::"), path.join("::"))));
        }
        faults
    }

    /// Gives the modules that lead back to themselves through their siblings, of those that `counts`.
    fn circles(&self, counts: impl Fn(&ModulePath) -> bool) -> Vec<String> {
        let mut edges = BTreeSet::new();
        for (module, path) in self.imports.iter().flat_map(|(module, paths)| paths.iter().map(move |to| (module, to))) {
            if let Some(fork) = module.iter().zip(path).position(|(own, other)| own != other) {
                let siblings = (module[..=fork].to_vec(), path[..=fork].to_vec());
                edges.extend(Some(siblings).filter(|(from, to)| counts(from) && counts(to)));
            }
        }
        // What imports nothing, or is imported by nothing, is in no circle.
        loop {
            let (importers, imported): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
            let before = edges.len();
            edges.retain(|(from, to)| imported.contains(from) && importers.contains(to));
            if edges.len() == before {
                return importers.iter().map(|module| module.join("::")).collect();
            }
        }
    }
}

/// Reads a path such as `crate::a::{b, c::d}` off the start of `text`, and gives each path in it.
fn read_tree(text: &mut &str, mut path: ModulePath) -> Vec<ModulePath> {
    loop {
        *text = text.trim_start();
        if let Some(inside) = text.strip_prefix('{') {
            *text = inside;
            let mut paths = Vec::new();
            while !text.trim_start().starts_with('}') {
                paths.extend(read_tree(text, path.clone()));
                *text = text[text.find([',', '}']).unwrap()..].trim_start_matches(',');
            }
            *text = &text.trim_start()[1..];
            return paths;
        }
        let (name, rest) = text.split_at(text.find(|sign: char| !sign.is_alphanumeric() && sign != '_').unwrap());
        match name {
            "crate" => path.clear(),
            "super" => drop(path.pop()),
            "self" => {}
            _ => path.push(name.to_owned()),
        }
        *text = rest;
        let Some(further) = rest.strip_prefix("::") else { return vec![path] };
        *text = further;
    }
}

#[test]
fn the_engine_imports_only_from_the_layers_above_and_no_two_folders_import_each_other() {
    let sources = Sources::of("engine");
    assert_eq!(sources.upward_imports(ENGINE), [""; 0]);
    assert_eq!(sources.circles(|module| sources.folders.contains(module)), [""; 0]);
}

#[test]
fn the_command_imports_only_from_the_layers_above_and_no_two_modules_import_each_other() {
    let sources = Sources::of("cli");
    assert_eq!(sources.upward_imports(COMMAND), [""; 0]);
    assert_eq!(sources.circles(|module| sources.imports.contains_key(module)), [""; 0]);
}

#[test]
fn an_import_in_the_wrong_direction_is_found_however_it_is_written() {
    let mut sources = Sources::default();
    let mut add =
        |module: &str, source| sources.add(&module.split("::").map(str::to_owned).collect::<Vec<_>>(), source);
    add("input::pipe", "use crate::{base::{self, clock as time}, output::Feed};\n// crate::runtime::Plan\n");
    add("output::feed", "fn feed() { super::super::input::read(); }");
    add("net::tls", "use crate::Error;");
    assert_eq!(
        sources.upward_imports(ENGINE),
        ["input::pipe imports output::Feed", "net::tls imports Error", "output::feed imports input::read"]
    );
    assert_eq!(sources.circles(|_| true), ["input", "output"]);
}
