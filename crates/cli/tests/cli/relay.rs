//! Stands before a real server, for what no setting can make one do.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use testkit::Server;

/// Returns its URL. Text goes through `edit` both ways, and `None` cuts the connection.
pub fn relay(
    server: &Server,
    edit: impl Fn(&str) -> Option<String> + Clone + Send + 'static,
) -> String {
    let (listener, port) = (TcpListener::bind("127.0.0.1:0").unwrap(), server.port);
    let url = format!("redis://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                let edit = edit.clone();
                thread::spawn(move || copy(from, to, edit));
            }
        }
    });
    url
}

/// A short message is written at once, and so is read at once.
fn copy(mut from: TcpStream, mut to: TcpStream, edit: impl Fn(&str) -> Option<String>) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        let Some(text) = edit(&String::from_utf8_lossy(&buffer[..length])) else { break };
        to.write_all(text.as_bytes()).ok();
    }
    from.shutdown(Shutdown::Both).ok();
    to.shutdown(Shutdown::Both).ok();
}
