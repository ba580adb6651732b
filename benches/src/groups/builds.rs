//! The CPU time of debug builds of generated programs.

use std::process::Command;
use std::{env, fs};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use tempfile::TempDir;

use crate::report::{Figures, Row, Target, Unit, Who};
use crate::settings::Settings;

const HERE: &str = env!("CARGO_MANIFEST_DIR");

/// A package in a temporary folder that depends on one library, with its default features.
struct Project {
    who: Who,
    folder: TempDir,
    attribute: &'static str,
    fields: &'static str,
}

impl Project {
    fn both() -> [Self; 2] {
        let runtime = format!("{HERE}/../cacheable-runtime");
        [
            Self::new(
                Who::Ours,
                &format!("cacheable-runtime = {{ path = {runtime:?} }}"),
                r#"#[cacheable_runtime::cacheable(ttl = "5m")]"#,
                "cache: cacheable_runtime::Cache",
            ),
            Self::new(
                Who::Cached,
                r#"cached = "4""#,
                "#[cached::macros::cached(in_impl = true, max_size = 10_000, ttl_secs = 300)]",
                "",
            ),
        ]
    }

    fn new(who: Who, dependency: &str, attribute: &'static str, fields: &'static str) -> Self {
        let folder = TempDir::new().expect("a temporary folder");
        let project = Self { who, folder, attribute, fields };
        let package = r#"package = { name = "generated", edition = "2024" }"#;
        let bin = r#"bin = [{ name = "generated", path = "main.rs" }]"#;
        project.write("Cargo.toml", &format!("{package}\n{bin}\n[dependencies]\n{dependency}\n"));
        // The versions that this program was built with are on disk already.
        project.write("Cargo.lock", include_str!("../../Cargo.lock"));
        project
    }

    fn write(&self, file: &str, text: &str) {
        fs::write(self.folder.path().join(file), text).expect("a writable temporary folder");
    }

    /// Builds a repository of so many methods over so many row types, and gives the CPU time.
    fn build(&self, methods: usize, types: usize, attribute: &str) -> f64 {
        let row = |n| format!("#[derive(Clone)] struct Row{n}(u64, String);\n");
        let method = |n| {
            let row = format!("Row{}", n % types);
            format!(
                "{attribute} fn get{n}(&self, id: u64) -> Option<{row}> {{ Some({row}(id, id.to_string())) }}\n"
            )
        };
        let call = |n| format!("std::hint::black_box(repo.get{n}(1));\n");
        let source = format!(
            "{}#[derive(Default)] struct Repo {{ {} }}\nimpl Repo {{ {} }}\nfn main() {{ let repo = Repo::default(); {} }}",
            (0..types).map(row).collect::<String>(),
            self.fields,
            (0..methods).map(method).collect::<String>(),
            (0..methods).map(call).collect::<String>(),
        );
        self.write("main.rs", &source);

        let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
        cargo.args(["build", "--offline", "--target-dir", "target"]).current_dir(&self.folder);
        cargo.env("CARGO_INCREMENTAL", "0").env("RUSTC_WRAPPER", "");
        let before = cpu_time_of_children();
        let output = cargo.output().expect("cargo is installed");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        cpu_time_of_children() - before
    }
}

pub fn debug(settings: &Settings) -> Vec<Row> {
    let projects = Project::both();
    let row = |work: String, measure: &dyn Fn(&Project) -> f64| {
        let figures: Figures = projects.iter().map(|it| (it.who, measure(it))).collect();
        Row::new(work, Unit::Nanos, figures, Target::Within(1.0, Who::Cached))
    };
    let methods = settings.pick(100, 10);
    let added =
        |it: &Project, types| it.build(methods, types, it.attribute) - it.build(methods, types, "");
    let work = format!("Build time that {methods} annotated methods add");
    vec![
        row("Clean debug build of a one-function program, CPU time".into(), &|it| {
            it.build(1, 1, it.attribute)
        }),
        row(format!("{work}, with one row type"), &|it| added(it, 1)),
        row(format!("{work}, each with its own row type"), &|it| added(it, methods)),
    ]
}

fn cpu_time_of_children() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).expect("a valid request");
    (usage.user_time() + usage.system_time()).num_nanoseconds() as f64
}
