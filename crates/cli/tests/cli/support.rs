use serde_json::Value;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::process::{Child, Command, Stdio};
use testkit::{Connection, Server, eventually};

pub fn cli(url: &str, args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_redis-guard"));
    command.args(["--url", url, "--timeout", "60s"]).args(args.split_whitespace());
    command.env_remove("REDISCLI_AUTH");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// A process that is killed when dropped.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(command.spawn().unwrap())
    }

    pub fn feed(&mut self, input: impl AsRef<[u8]>) {
        // A load that fails stops reading.
        self.0.stdin.as_mut().unwrap().write_all(input.as_ref()).ok();
    }

    pub fn signal(&self, name: &str) {
        signal(self.0.id(), name);
    }

    /// Ends its input, and waits for it.
    pub fn finish(mut self) -> Outcome {
        self.0.stdin.take();
        self.wait()
    }

    pub fn wait(mut self) -> Outcome {
        eventually("the program exits", || self.0.try_wait().unwrap().is_some());
        let mut text = String::new();
        self.0.stdout.take().unwrap().read_to_string(&mut text).unwrap();
        self.0.stderr.take().unwrap().read_to_string(&mut text).unwrap();
        Outcome { code: self.0.wait().unwrap().code(), text }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub fn signal(pid: u32, name: &str) {
    let kill = format!("kill -{name} {pid}");
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

pub fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Outcome {
    let mut running = Running::start(command);
    running.feed(input);
    running.finish()
}

#[derive(Debug)]
pub struct Outcome {
    code: Option<i32>,
    /// Standard output, then standard error.
    pub text: String,
}

impl Outcome {
    #[track_caller]
    pub fn succeeded(self, saying: &str) -> Self {
        assert!(self.code == Some(0) && self.text.contains(saying), "{saying}: {self:?}");
        self
    }

    #[track_caller]
    pub fn failed(self, saying: &str) -> Self {
        assert!(
            matches!(self.code, Some(1 | 2)) && self.text.contains(saying),
            "{saying}: {self:?}"
        );
        self
    }

    /// What `--json` printed.
    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        let first = serde_json::Deserializer::from_str(&self.text).into_iter().next();
        first.and_then(Result::ok).unwrap_or_else(|| panic!("no JSON in {self:?}"))
    }
}

pub fn lines(ids: Range<u32>) -> String {
    ids.map(|id| format!("{id}\n")).collect()
}

/// How many of the ids the filter holds.
pub fn members(redis: &mut Connection, filter: &str, ids: Range<u32>) -> i64 {
    let replies = redis.call(format!("GUARD.BFMEXISTS {filter} {}", lines(ids))).items();
    replies.iter().map(testkit::Reply::int).sum()
}

pub fn info(redis: &mut Connection, filter: &str, field: &str) -> f64 {
    redis.call(format!("GUARD.BFINFO {filter}")).field(field).float()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// A server's label in the metrics.
pub fn node(server: &Server) -> String {
    format!("node=\"127.0.0.1:{}\"", server.port)
}

/// A running `serve`.
pub struct Site {
    pub address: String,
    pub process: Running,
}

impl Site {
    pub fn start(url: &str, args: &str) -> Self {
        Self::polling_every("50ms", url, args)
    }

    pub fn polling_every(interval: &str, url: &str, args: &str) -> Self {
        let args = format!("serve --listen 127.0.0.1:0 --interval {interval} {args}");
        let mut process = Running::start(&mut cli(url, &args));
        let mut line = String::new();
        BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        match line.split('/').nth(2) {
            Some(address) => Self { address: address.to_owned(), process },
            None => panic!("serve did not start: {:?}", process.finish()),
        }
    }

    /// The whole response to, say, `GET /`.
    pub fn request(&self, line: &str, host: &str) -> String {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        let request = format!("{line} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
        socket.write_all(request.as_bytes()).unwrap();
        std::io::read_to_string(socket).unwrap()
    }

    pub fn get(&self, path: &str) -> String {
        let response = self.request(&format!("GET {path}"), &self.address);
        assert!(response.starts_with("HTTP/1.1 200"), "{response}");
        response.split_once("\r\n\r\n").unwrap().1.to_owned()
    }

    pub fn data(&self) -> Value {
        serde_json::from_str(&self.get("/data")).unwrap()
    }

    /// The dashboard's filters, each as `name: state`.
    pub fn filters(&self) -> Vec<String> {
        let data = self.data();
        let row = |it: &Value| format!("{}: {}", text(&it["name"]), text(&it["state"]));
        data["now"]["filters"]["listed"].as_array().unwrap().iter().map(row).collect()
    }

    #[track_caller]
    pub fn await_filters(&self, rows: &[&str]) {
        eventually(&format!("the filters are {rows:?}"), || self.filters() == rows);
    }

    /// Waits until the answer to `database` or `readers` is `verdict`, with a finding that has these words.
    #[track_caller]
    pub fn await_finding(&self, question: &str, verdict: &str, words: &[&str]) {
        eventually(&format!("{question}: {verdict}, {words:?}"), || {
            let answer = &self.data()["now"]["answers"][question];
            let fits = |it: &Value| {
                let finding = format!("{} {}", text(&it["what"]), text(&it["remedy"]));
                words.iter().all(|word| finding.contains(word))
            };
            answer["verdict"] == verdict && answer["findings"].as_array().unwrap().iter().any(fits)
        });
    }

    /// Returns the first page of metrics that has this line.
    #[track_caller]
    pub fn await_metric(&self, line: &str) -> String {
        let mut page = String::new();
        eventually(line, || {
            page = self.get("/metrics");
            page.lines().any(|found| found == line)
        });
        page
    }
}
