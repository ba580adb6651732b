//! The runtime's modules import only from the layers below them.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// From the top down. Modules of one layer do not import each other either.
const LAYERS: &[&[&str]] = &[
    &["expansion"],
    &["cache", "handle"],
    &["engine"],
    &["feed", "redis"],
    &["tier"],
    &["shard"],
    &["guard", "limits", "schedule"],
    &["dependency", "stats", "wait"],
    &["table", "time"],
    &["reclaim"],
    &["pattern", "sync", "types"],
];

/// Unit tests that use the whole crate, as its users do.
const TESTS: &str = "model";

fn source() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("cacheable-runtime/src")
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path())
}

/// Each Rust file in or below `path`, with its code but not its comments.
fn code_in(path: PathBuf) -> Vec<(PathBuf, String)> {
    if path.is_dir() {
        return entries(&path).flat_map(code_in).collect();
    }
    let text = fs::read_to_string(&path).unwrap();
    let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
    let code = code.collect::<Vec<_>>().join("\n");
    Vec::from_iter(path.extension().is_some_and(|it| it == "rs").then_some((path, code)))
}

fn depth(module: &str) -> Option<usize> {
    LAYERS.iter().position(|layer| layer.contains(&module))
}

#[test]
fn every_module_has_a_layer() {
    let names = entries(&source()).map(|path| path.file_stem().unwrap().display().to_string());
    let listed = LAYERS.concat().into_iter().chain([TESTS, "lib"]).map(String::from);
    assert_eq!(BTreeSet::from_iter(names), BTreeSet::from_iter(listed));
}

#[test]
fn imports_point_only_down() {
    let mut imports = 0;
    for module in LAYERS.concat() {
        for (file, code) in code_in(source().join(module)) {
            for rest in code.split("crate::").skip(1) {
                let imported = rest.split(|c: char| !c.is_alphanumeric()).next().unwrap();
                // A name from the crate's root has no depth, and could come from any layer.
                let is_allowed = imported == module || depth(imported) > depth(module);
                assert!(is_allowed, "{} imports `crate::{imported}`", file.display());
                imports += 1;
            }
            let nesting = file.strip_prefix(source()).unwrap().components().count();
            let to_root = "super::".repeat(nesting - usize::from(file.ends_with("mod.rs")));
            assert!(!code.contains(&to_root), "{} leaves its module by `super`", file.display());
        }
    }
    assert!(imports > 100, "the scan found only {imports} imports");
}

#[test]
fn only_the_table_has_unsafe_code() {
    let files = code_in(source()).into_iter().filter(|(_, code)| code.contains("unsafe"));
    let folders: BTreeSet<_> = files.map(|(file, _)| file.parent().unwrap().to_owned()).collect();
    assert_eq!(folders, [source().join("table")].into());
}
