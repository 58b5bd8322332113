//! A stdio MCP server with one tool, `echo`, that does as little as a server can.

use std::io::{BufRead, BufReader, BufWriter, Write};

use anyhow::Result;
use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<&'a str>,
    #[serde(borrow)]
    params: Option<Params<'a>>,
}

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    arguments: Option<Arguments<'a>>,
}

#[derive(Deserialize)]
struct Arguments<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

const WELCOME: &str = r#"{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"echo","version":"1"}}"#;
const TOOLS: &str = r#"{"tools":[{"name":"echo","description":"Gives its text back","inputSchema":{"type":"object"}}]}"#;

pub(crate) fn serve() -> Result<()> {
    let mut input = BufReader::with_capacity(1 << 20, std::io::stdin().lock());
    let mut output = BufWriter::with_capacity(4 << 20, std::io::stdout().lock());
    let mut line = String::new();
    while input.read_line(&mut line)? > 0 {
        if let Request { id: Some(id), method: Some(method), params } = serde_json::from_str(&line)?
        {
            write!(output, r#"{{"jsonrpc":"2.0","id":{id},"#)?;
            match (method, params.and_then(|params| params.arguments)) {
                ("tools/call", Some(Arguments { text })) => {
                    write!(output, r#""result":{{"content":[{{"type":"text","text":{text}}}]}}"#)?
                }
                ("initialize", _) => write!(output, r#""result":{WELCOME}"#)?,
                ("tools/list", _) => write!(output, r#""result":{TOOLS}"#)?,
                ("ping", _) => write!(output, r#""result":{{}}"#)?,
                _ => write!(output, r#""error":{{"code":-32601,"message":"no such method"}}"#)?,
            }
            output.write_all(b"}\n")?;
        }
        if input.buffer().is_empty() {
            output.flush()?;
        }
        line.clear();
    }
    Ok(())
}
