//! The dashboard's files, built into the program.

const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! page_file {
    ($name:literal) => {
        include_str!(concat!("../../dashboard/page/", $name))
    };
}

/// The content type and the text.
pub fn at(path: &str) -> Option<(&'static str, &'static str)> {
    Some(match path {
        "/" => ("text/html; charset=utf-8", page_file!("index.html")),
        "/style.css" => ("text/css; charset=utf-8", page_file!("style.css")),
        "/main.js" => (SCRIPT, page_file!("main.js")),
        "/chart.js" => (SCRIPT, page_file!("chart.js")),
        "/cursor.js" => (SCRIPT, page_file!("cursor.js")),
        "/dom.js" => (SCRIPT, page_file!("dom.js")),
        "/explain.js" => (SCRIPT, page_file!("explain.js")),
        "/format.js" => (SCRIPT, page_file!("format.js")),
        "/overview.js" => (SCRIPT, page_file!("overview.js")),
        "/series.js" => (SCRIPT, page_file!("series.js")),
        "/tables.js" => (SCRIPT, page_file!("tables.js")),
        _ => return None,
    })
}
