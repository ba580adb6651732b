//! Nodes that are processes of their own: copies of the running test, told what to do line by line.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use super::{Node, Table};

const URL: &str = "CACHEABLE_TEST_NODE_URL";
const TABLE: &str = "CACHEABLE_TEST_NODE_TABLE";

/// Sets a node's answers apart from the test harness's own output.
const ANSWER: &str = "answer: ";

/// Call this first in a test that starts processes. In those processes it answers orders with
/// `obey`, and does not return.
pub fn in_each_process(obey: impl Fn(&Node, &str) -> String) {
    let (Ok(url), Ok(table)) = (std::env::var(URL), std::env::var(TABLE)) else {
        return;
    };
    let node = Node::connected(&url, Table::open(Path::new(&table)));
    println!("{ANSWER}ready");
    for order in std::io::stdin().lines() {
        println!("{ANSWER}{}", obey(&node, &order.unwrap()));
    }
    std::process::exit(0);
}

pub struct Process {
    child: Child,
    output: Lines<BufReader<ChildStdout>>,
}

impl Process {
    pub fn start(url: &str, table: &Table) -> Self {
        Self::of(&std::env::current_exe().unwrap(), url, table)
    }

    /// A copy of this program with one more byte.
    pub fn of_another_build(url: &str, table: &Table) -> Self {
        let (original, copy) =
            (std::env::current_exe().unwrap(), table.path().with_file_name("copy"));
        // Were this process to write it, a child of another test could inherit the open file.
        let script = r#"cp "$0" "$1" && echo >>"$1""#;
        assert!(
            Command::new("sh")
                .args(["-c", script])
                .args([&original, &copy])
                .status()
                .unwrap()
                .success()
        );
        Self::of(&copy, url, table)
    }

    fn of(program: &Path, url: &str, table: &Table) -> Self {
        let test = std::thread::current().name().unwrap().to_owned();
        let mut child = Command::new(program)
            .args(["--exact", &test, "--nocapture"])
            .env(URL, url)
            .env(TABLE, table.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut process = Self { child, output };
        assert_eq!(process.answer(), "ready");
        process
    }

    pub fn order(&mut self, order: &str) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{order}").unwrap();
    }

    pub fn answer(&mut self) -> String {
        let mut lines = self.output.by_ref().map(Result::unwrap);
        let answer = lines.find_map(|line| Some(line.split_once(ANSWER)?.1.to_owned()));
        answer.expect("the process ended without answering")
    }

    pub fn ask(&mut self, order: &str) -> String {
        self.order(order);
        self.answer()
    }
}

/// Kills the process, so that it cleans nothing up.
impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
