//! A loopback proxy that lets a test cut one node off, or hold back what Redis says to it.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex};
use std::thread;
use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    /// Messages about other nodes' writes.
    Stream,
    /// Replies to everything else.
    Replies,
    /// The rest of a read, once Redis has said how long its keys have left.
    ReadOfValues,
}

#[derive(Default)]
struct State {
    cut: bool,
    closed: bool,
    holding: Option<Traffic>,
    latency: Duration,
    sockets: Vec<TcpStream>,
}

pub struct Proxy {
    port: u16,
    shared: Arc<(Mutex<State>, Condvar)>,
}

impl Proxy {
    pub fn to(server_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let shared = Arc::<(Mutex<State>, Condvar)>::default();
        let proxy = Self { port, shared: shared.clone() };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = shared.0.lock().unwrap();
                if state.closed {
                    return;
                }
                if !state.cut
                    && let Ok(server) = TcpStream::connect(("127.0.0.1", server_port))
                {
                    let sockets = [&client, &server].map(|socket| socket.try_clone().unwrap());
                    state.sockets.extend(sockets);
                    relay(client, server, shared.clone());
                }
            }
        });
        proxy
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    pub fn cut(&self) {
        self.change(|state| {
            state.cut = true;
            for socket in state.sockets.drain(..) {
                let _ = socket.shutdown(Shutdown::Both);
            }
        });
    }

    pub fn hold(&self, traffic: Traffic) {
        self.change(|state| state.holding = Some(traffic));
    }

    /// Has each command take this long to arrive.
    pub fn slow_down(&self, latency: Duration) {
        self.change(|state| state.latency = latency);
    }

    /// Undoes `cut` and `hold`.
    pub fn restore(&self) {
        self.change(|state| (state.cut, state.holding) = (false, None));
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.shared.0.lock().unwrap());
        self.shared.1.notify_all();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.restore();
        self.cut();
        self.change(|state| state.closed = true);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn relay(client: TcpStream, server: TcpStream, shared: Arc<(Mutex<State>, Condvar)>) {
    let is_stream = Arc::new(AtomicBool::new(false));
    let latency = {
        let shared = shared.clone();
        move || shared.0.lock().unwrap().latency
    };
    let wait_if_held = move |traffic| {
        let state = shared.0.lock().unwrap();
        drop(shared.1.wait_while(state, |state| state.holding == Some(traffic)));
    };
    pipe(&client, &server, {
        let (is_stream, wait_if_held) = (is_stream.clone(), wait_if_held.clone());
        move |bytes| {
            if !bytes.is_empty() {
                thread::sleep(latency());
            }
            is_stream.fetch_or(bytes.windows(5).any(|word| word == b"XREAD"), SeqCst);
            if bytes.starts_with(b"MGET") {
                wait_if_held(Traffic::ReadOfValues);
            }
        }
    });
    pipe(&server, &client, move |_| {
        wait_if_held(match is_stream.load(SeqCst) {
            true => Traffic::Stream,
            false => Traffic::Replies,
        });
    });
}

fn pipe(from: &TcpStream, to: &TcpStream, inspect: impl Fn(&[u8]) + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 * 1024];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let read = &buffer[..length];
            let values_at = read.windows(4).position(|word| word == b"MGET");
            let (first, second) = read.split_at(values_at.unwrap_or(length));
            let pass_on = |bytes| {
                inspect(bytes);
                to.write_all(bytes)
            };
            if [first, second].into_iter().try_for_each(pass_on).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}
