//! Imports point down the table in `docs/architecture.md`, and no files import each other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// The segments of a module's path below `crate`, or of an item's.
type ItemPath = Vec<String>;

#[derive(Default)]
struct SourceFile {
    /// Identifiers, `::` and single punctuation characters, without comments and inline tests.
    tokens: Vec<String>,
    imports: Vec<ItemPath>,
    /// By the name that `pub use` gives them.
    reexports: BTreeMap<String, ItemPath>,
}

fn tokenize(source: &str) -> Vec<String> {
    let code = source
        .split("mod tests {")
        .next()
        .unwrap()
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    let mut spaced = String::new();
    for character in code.collect::<Vec<_>>().join("\n").replace("::", "§").chars() {
        match character.is_alphanumeric() || character == '_' {
            true => spaced.push(character),
            false => spaced.extend([' ', character, ' ']),
        }
    }
    spaced.split_whitespace().map(|token| token.replace('§', "::")).collect()
}

fn read_sources(path: &Path, files: &mut BTreeMap<ItemPath, SourceFile>) {
    let stem = path.file_stem().unwrap();
    if stem == "tests" || stem == "testing" || stem == "main" || stem == "lib" {
    } else if path.is_dir() {
        path.read_dir().unwrap().for_each(|entry| read_sources(&entry.unwrap().path(), files));
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        let module = path.with_extension("");
        let module =
            module.iter().skip_while(|part| *part != "src").skip(1).map(|part| part.display().to_string());
        let tokens = tokenize(&std::fs::read_to_string(path).unwrap());
        files.insert(
            module.filter(|part| part != "mod").collect(),
            SourceFile { tokens, ..Default::default() },
        );
    }
}

/// Appends each leaf of the path or `use` tree that starts `tokens`, and returns the tokens after it.
fn parse_paths<'a>(
    mut tokens: &'a [String],
    mut prefix: ItemPath,
    leaves: &mut Vec<ItemPath>,
) -> &'a [String] {
    if tokens[0] == "{" {
        while tokens[0] != "}" {
            tokens = if tokens[1] == "}" {
                &tokens[1..]
            } else {
                parse_paths(&tokens[1..], prefix.clone(), leaves)
            };
        }
        return &tokens[1..];
    }
    prefix.push(tokens[0].clone());
    match tokens.get(1).map(String::as_str) {
        Some("::") => parse_paths(&tokens[2..], prefix, leaves),
        next => {
            leaves.push(prefix);
            &tokens[if next == Some("as") { 3 } else { 1 }..]
        }
    }
}

fn to_absolute(module: &ItemPath, path: &ItemPath) -> ItemPath {
    path.iter().fold(module.clone(), |mut absolute, segment| {
        match segment.as_str() {
            "crate" => absolute.clear(),
            "super" => absolute.truncate(absolute.len() - 1),
            "self" => {}
            _ => absolute.push(segment.clone()),
        }
        absolute
    })
}

/// For each file, the files that define what it uses. A re-export alone is not a use.
fn build_import_graph(source_directory: &str) -> BTreeMap<ItemPath, BTreeSet<ItemPath>> {
    let mut files = BTreeMap::new();
    read_sources(source_directory.as_ref(), &mut files);
    let modules: BTreeSet<_> = files.keys().cloned().collect();
    for (module, SourceFile { tokens, imports, reexports }) in &mut files {
        for index in 2..tokens.len().saturating_sub(1) {
            let is_root = ["crate", "super", "self"].contains(&tokens[index].as_str())
                || modules.contains(&[&module[..], &tokens[index..=index]].concat());
            if !is_root || tokens[index + 1] != "::" || tokens[index - 1] == "::" || tokens[index - 1] == "in"
            {
                continue;
            }
            let mut leaves = Vec::new();
            parse_paths(&tokens[index..], Vec::new(), &mut leaves);
            let is_reexport =
                tokens[index - 1] == "use" && ["pub", ")"].contains(&tokens[index - 2].as_str());
            for path in leaves.iter().map(|leaf| to_absolute(module, leaf)) {
                let name = path.last().cloned().unwrap_or_default();
                if !is_reexport || tokens.iter().filter(|token| **token == name).count() > 1 {
                    imports.push(path.clone());
                }
                reexports.extend(is_reexport.then_some((name, path)));
            }
        }
    }
    let find_definition = |path: &ItemPath| {
        let mut path = path;
        loop {
            let length = (1..=path.len()).rfind(|&length| modules.contains(&path[..length]))?;
            match path.get(length).and_then(|name| files[&path[..length]].reexports.get(name)) {
                Some(target) => path = target,
                None => return Some(path[..length].to_vec()),
            }
        }
    };
    let get_edges = |(module, file): (&ItemPath, &SourceFile)| {
        (
            module.clone(),
            file.imports.iter().filter_map(find_definition).filter(|other| other != module).collect(),
        )
    };
    files.iter().map(get_edges).collect()
}

#[test]
fn each_module_imports_only_from_those_below_it() {
    let rows: Vec<_> = include_str!("../../docs/architecture.md")
        .lines()
        .filter_map(|line| line.split('|').nth(1))
        .collect();
    let find_row = |module: &str| {
        rows.iter()
            .position(|row| row.contains(&format!("`{module}`")))
            .unwrap_or_else(|| panic!("{module} has no row"))
    };
    let (graph, mut violations) = (build_import_graph("src"), Vec::new());
    for (module, imports) in &graph {
        let upward = imports
            .iter()
            .filter(|other| other[0] != module[0] && find_row(&other[0]) <= find_row(&module[0]));
        violations.extend(upward.map(|other| format!("{} imports {}", module.join("::"), other.join("::"))));
    }
    assert!(violations.is_empty(), "{violations:#?}");
    assert!(
        graph.values().map(BTreeSet::len).sum::<usize>() > 2 * graph.len(),
        "the parser found too few imports"
    );
}

#[test]
fn no_files_import_each_other_directly_or_through_others() {
    ["src", "kernels/src"].into_iter().for_each(assert_no_import_cycles);
}

fn assert_no_import_cycles(source_directory: &str) {
    let graph = build_import_graph(source_directory);
    let is_reachable = |from: &ItemPath, to: &ItemPath| {
        let (mut visited, mut pending) = (BTreeSet::from([from]), vec![from]);
        while let Some(module) = pending.pop() {
            pending.extend(graph[module].iter().filter(|&other| visited.insert(other)));
        }
        visited.contains(to)
    };
    let mut cyclic_imports = Vec::new();
    for (module, imports) in &graph {
        let cyclic = imports.iter().filter(|other| is_reachable(other, module));
        cyclic_imports
            .extend(cyclic.map(|other| format!("{} imports {}", module.join("::"), other.join("::"))));
    }
    assert!(cyclic_imports.is_empty(), "{cyclic_imports:#?}");
}

#[test]
fn clap_is_used_only_in_cli_and_no_code_branches_on_being_tested() {
    let mut files = BTreeMap::new();
    read_sources("src".as_ref(), &mut files);
    for (module, SourceFile { tokens, .. }) in files {
        assert!(module[0] == "cli" || !tokens.contains(&"clap".into()), "{module:?} uses clap");
        assert!(
            !tokens.windows(4).any(|window| window == ["cfg", "!", "(", "test"]),
            "{module:?} uses cfg!(test)"
        );
    }
}
