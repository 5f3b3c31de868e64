//! An OAuth token endpoint on loopback, which gives unsigned tokens for client credentials.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

pub const CLIENT: &str = "fares";
pub const SECRET: &str = "open-sesame";

/// Starts an endpoint whose tokens last so many seconds, and returns its URL.
pub fn endpoint(lifetime: u64) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/token", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().flatten().for_each(|client| _ = serve(&client, lifetime)));
    url
}

fn serve(mut client: &TcpStream, lifetime: u64) -> io::Result<()> {
    let mut reader = BufReader::new(client);
    let head: Vec<_> =
        (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name)).unwrap_or_default();
    let mut form = String::new();
    reader.take(header("Content-Length: ").parse().unwrap_or(0)).read_to_string(&mut form)?;
    let login = String::from_utf8(STANDARD.decode(header("Authorization: Basic ")).unwrap()).unwrap();

    let (status, body) = if login == format!("{CLIENT}:{SECRET}") && form.contains("client_credentials") {
        let expiry = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + lifetime;
        let parts = [r#"{"alg":"none"}"#.to_owned(), format!(r#"{{"sub":"{CLIENT}","exp":{expiry}}}"#)];
        let [header, claims] = parts.map(|part| URL_SAFE_NO_PAD.encode(part));
        (200, format!(r#"{{"access_token":"{header}.{claims}."}}"#))
    } else {
        // A careless endpoint, which quotes the secret.
        (401, format!(r#"{{"error":"invalid_client","got":"{login}"}}"#))
    };
    let length = body.len();
    write!(
        client,
        "HTTP/1.1 {status} -\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\
         Connection: close\r\n\r\n{body}"
    )
}
