//! Where the ids come from.

use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::fs::File;
use std::io::{IsTerminal, Read, stdin};
use std::path::Path;
use std::process::{Child, Command, Stdio};

pub enum Source<'a> {
    StandardInput,
    File(&'a Path),
    Command(&'a OsString, &'a [OsString]),
}

/// A running command, killed if the load ends first.
pub struct Producer {
    name: String,
    process: Child,
}

impl<'a> Source<'a> {
    pub fn new(file: Option<&'a Path>, command: &'a [OsString]) -> Result<Self> {
        Ok(match (file, command) {
            (_, [program, args @ ..]) => Self::Command(program, args),
            (Some(path), _) if path != Path::new("-") => Self::File(path),
            (Some(_), _) => Self::StandardInput,
            (None, _) => {
                ensure!(
                    !stdin().is_terminal(),
                    "no ids: name a file, pipe them in, or add -- COMMAND"
                );
                Self::StandardInput
            }
        })
    }

    /// The input, if it can be read twice: once to check and count it, once to load it.
    pub fn preview(&self) -> Result<Option<File>> {
        let Self::File(path) = self else { return Ok(None) };
        let kind = path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(!kind.is_dir(), "{} is a directory", path.display());
        // Where /dev/stdin is a file, opening it again may share the first reader's position.
        (kind.is_file() && !path.starts_with("/dev")).then(|| open(path)).transpose()
    }

    pub fn open(&self) -> Result<(Box<dyn Read + Send>, Option<Producer>)> {
        match self {
            Self::StandardInput => Ok((Box::new(stdin()), None)),
            Self::File(path) => Ok((Box::new(open(path)?), None)),
            Self::Command(program, args) => {
                let name = program.display().to_string();
                let started = Command::new(program).args(*args).stdout(Stdio::piped()).spawn();
                let mut process = started.with_context(|| format!("cannot run {name}"))?;
                let output = process.stdout.take().context("the command has no output")?;
                Ok((Box::new(output), Some(Producer { name, process })))
            }
        }
    }
}

impl Producer {
    /// False while it is still running.
    pub fn has_succeeded(&mut self) -> Result<bool> {
        let Some(status) = self.process.try_wait()? else { return Ok(false) };
        ensure!(status.success(), "{} failed ({status})", self.name);
        Ok(true)
    }
}

impl Drop for Producer {
    fn drop(&mut self) {
        // Both fail only when the process is already gone.
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

fn open(path: &Path) -> Result<File> {
    File::open(path).with_context(|| format!("cannot read {}", path.display()))
}
