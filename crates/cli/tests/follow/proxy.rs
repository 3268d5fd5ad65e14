//! One address for a changing primary, as a load balancer gives. It can also spoil commands.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Proxy {
    port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    target: u16,
    open: Vec<TcpStream>,
    /// Bytes, and as many to send in their place.
    swap: Option<(String, String)>,
}

impl Proxy {
    pub fn to(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(Mutex::new(State { target, ..State::default() }));
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: Arc::clone(&state) };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut state = state.lock().unwrap();
                let Ok(server) = TcpStream::connect(("127.0.0.1", state.target)) else { continue };
                let copy = |socket: &TcpStream| socket.try_clone().unwrap();
                state.open.push(copy(&client));
                relay(copy(&server), copy(&client), None);
                relay(client, server, state.swap.clone());
            }
        });
        proxy
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn switch_to(&self, target: u16) {
        let mut state = self.state.lock().unwrap();
        state.target = target;
        state.open.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }

    /// Sends each command that contains `text` to the key `wrong` in place of `key`.
    pub fn misdirect(&self, text: &str, key: &str, wrong: &str) {
        self.state.lock().unwrap().swap = Some((text.to_owned(), text.replace(key, wrong)));
    }
}

fn relay(mut from: TcpStream, mut to: TcpStream, swap: Option<(String, String)>) {
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            let bytes = &mut buffer[..length];
            if let Some((text, spoilt)) = &swap {
                while let Some(at) = bytes.windows(text.len()).position(|it| it == text.as_bytes())
                {
                    bytes[at..at + text.len()].copy_from_slice(spoilt.as_bytes());
                }
            }
            if to.write_all(bytes).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both).ok();
    });
}
