//! A running instance of the service, and a client for it.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::process::{Child, Command};

use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::Agent;
use ureq::http::Request;

use super::redis_server::{PATIENCE, eventually};

pub struct Shop {
    process: Child,
    directory: TempDir,
    url: String,
    client: Agent,
}

#[derive(Debug, PartialEq)]
pub struct Reply {
    pub status: u16,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }
}

impl Shop {
    /// Starts an instance with only these variables set, and waits until it listens.
    pub fn start(variables: &[(&str, &str)]) -> Self {
        Self::try_start(variables).unwrap_or_else(|log| panic!("the service did not start:\n{log}"))
    }

    /// The error is what the instance printed before it exited.
    pub fn try_start(variables: &[(&str, &str)]) -> Result<Self, String> {
        let directory = TempDir::new().unwrap();
        let log = fs::File::create(directory.path().join("log")).unwrap();
        let process = Command::new(env!("CARGO_BIN_EXE_shop"))
            .current_dir(&directory)
            .env_clear()
            .env("LISTEN", "127.0.0.1:0")
            .envs(variables.iter().copied())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let client = Agent::config_builder().proxy(None).http_status_as_error(false);
        let client = client.timeout_global(Some(PATIENCE)).build().into();

        let mut shop = Self { process, directory, url: String::new(), client };
        let mut url = None;
        eventually("the service listens or exits", || {
            let log = shop.log();
            url = log.lines().find_map(|line| Some(line.strip_prefix("listening on ")?.to_owned()));
            url.is_some() || shop.process.try_wait().unwrap().is_some()
        });
        shop.url = url.ok_or_else(|| shop.log())?;
        Ok(shop)
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.directory.path().join("log")).unwrap()
    }

    pub fn send_as(&self, user: &str, method: &str, path: &str, body: &Value) -> Reply {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request = request.header("content-type", "application/json").header("x-user", user);
        let mut response = self.client.run(request.body(body).unwrap()).unwrap();
        Reply {
            status: response.status().as_u16(),
            text: response.body_mut().read_to_string().unwrap(),
        }
    }

    /// As the editor of the sample shops.
    pub fn send(&self, method: &str, path: &str, body: &Value) -> Reply {
        self.send_as("ada", method, path, body)
    }

    /// Sends a request without waiting for the reply. Dropping the stream hangs up.
    pub fn begin(&self, method: &str, path: &str, body: &Value) -> TcpStream {
        let (host, body) = (self.url.trim_start_matches("http://"), body.to_string());
        let request = format!(
            "{method} {path} HTTP/1.1\r\nhost: {host}\r\nx-user: ada\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut stream = TcpStream::connect(host).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send("GET", path, &Value::Null)
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.send("DELETE", path, &Value::Null)
    }

    /// Into the first category of the first shop.
    pub fn insert(&self, name: &str, cents: i64) -> Reply {
        self.send("POST", "/shops/1/products", &draft(1, name, cents))
    }

    /// Into the first category of the first shop.
    pub fn update(&self, id: i64, name: &str, cents: i64) -> Reply {
        self.send("PUT", &format!("/shops/1/products/{id}"), &draft(1, name, cents))
    }

    /// The price of a product of the first shop, or else the status of the reply.
    pub fn price(&self, id_or_path: impl std::fmt::Display) -> Result<i64, u16> {
        match self.get(&format!("/shops/1/products/{id_or_path}")) {
            reply @ Reply { status: 200, .. } => Ok(reply.json()["cents"].as_i64().unwrap()),
            reply => Err(reply.status),
        }
    }

    /// A figure of the `/metrics` page, summed over the methods.
    pub fn metric(&self, name: &str) -> u64 {
        let (page, series) = (self.get("/metrics").text, format!("cacheable_{name}{{"));
        let lines = page.lines().filter(|line| line.starts_with(&series));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    pub fn wait_for_guards(&self) {
        eventually("each sample shop has its guard", || self.metric("guards") == 10);
    }
}

pub fn draft(category: i64, name: &str, cents: i64) -> Value {
    json!({ "category": category, "name": name, "cents": cents })
}

impl Drop for Shop {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("the log of {}:\n{}", self.url, self.log());
        }
    }
}
