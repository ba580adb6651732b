//! Runs a part of a case in another process of this program.

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::process::{self, ChildStdout, Command, Stdio};

/// The other process, which is ended on drop.
pub struct Child {
    process: process::Child,
    output: BufReader<ChildStdout>,
}

impl Child {
    /// `task` is one of the hidden subcommands, with its arguments.
    pub fn start(task: &[&str]) -> Self {
        let mut command = Command::new(env::current_exe().expect("this program's path"));
        command.args(task).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().expect("this program can start again");
        let output = BufReader::new(process.stdout.take().expect("a pipe"));
        Self { process, output }
    }

    /// Waits for the next number that it prints.
    pub fn figure(&mut self) -> f64 {
        let mut line = String::new();
        self.output.read_line(&mut line).expect("the child's output");
        line.trim().parse().expect("the child ended without printing its figure")
    }

    /// Sends it an empty line.
    pub fn release(&mut self) {
        writeln!(self.process.stdin.as_mut().expect("a pipe")).expect("the child is running");
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // These fail only if it has ended already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
