//! `top`: owns the terminal, and redraws it after each poll.

mod screen;

use crate::target::Target;
use crate::watch::{self, Summary, Watcher};
use anyhow::{Result, bail};
use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::style::Print;
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, queue};
use signal_hook::consts::{SIGINT, SIGTERM};
use std::io::{IsTerminal, Write, stdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};
use std::thread;
use std::time::{Duration, Instant};

const KEY_POLL: Duration = Duration::from_millis(50);
const SETTLING: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    watch: watch::PollArgs,
    /// Print one interval's figures and exit, as happens when the output is not a terminal
    #[arg(long)]
    once: bool,
}

pub fn run(target: Target, args: &Args) -> Result<()> {
    let (mut watcher, first) = Watcher::start(target, &args.watch)?;
    if stdout().is_terminal() && !args.once {
        let (sender, updates) = sync_channel(1);
        thread::spawn(move || while sender.send(watcher.next_poll().summary).is_ok() {});
        return show_live(first.summary, &updates);
    }
    let mut summary = watcher.next_poll().summary;
    // A node that has only just answered has no rate yet.
    let started = Instant::now();
    while summary.nodes.iter().any(|node| node.error.is_none() && node.reads.is_none())
        && started.elapsed() < SETTLING
    {
        summary = watcher.next_poll().summary;
    }
    Ok(writeln!(stdout(), "{}", screen::lines(&summary).join("\n"))?)
}

fn show_live(mut summary: Summary, updates: &Receiver<Summary>) -> Result<()> {
    let stopped = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&stopped))?;
    }
    let screen = FullScreen::enter()?;
    screen.draw(&summary)?;
    while !stopped.load(Ordering::Relaxed) {
        match event::poll(KEY_POLL)?.then(event::read).transpose()? {
            Some(Event::Key(key)) if is_quit(key) => break,
            Some(Event::Resize(..)) => screen.draw(&summary)?,
            _ => {}
        }
        match updates.try_recv() {
            Ok(latest) => {
                summary = latest;
                screen.draw(&summary)?;
            }
            Err(TryRecvError::Empty) => {}
            Err(TryRecvError::Disconnected) => bail!("polling has stopped"),
        }
    }
    Ok(())
}

fn is_quit(key: KeyEvent) -> bool {
    matches!(key.code, KeyCode::Char('q') | KeyCode::Esc)
        || (key.code == KeyCode::Char('c') && key.modifiers.contains(KeyModifiers::CONTROL))
}

/// Gives the terminal back when dropped.
struct FullScreen;

impl FullScreen {
    fn enter() -> Result<Self> {
        terminal::enable_raw_mode()?;
        let screen = Self;
        execute!(stdout(), EnterAlternateScreen, terminal::DisableLineWrap, cursor::Hide)?;
        Ok(screen)
    }

    fn draw(&self, summary: &Summary) -> Result<()> {
        let (mut out, (_, height)) = (stdout().lock(), terminal::size()?);
        let mut lines = screen::lines(summary).into_iter();
        for row in 0..height {
            let line = match lines.len() {
                _ if row + 1 < height => lines.next(),
                0 => Some("q quits".into()),
                more => Some(format!("q quits; {more} more lines need a taller window, or --once")),
            };
            let clear = Clear(ClearType::UntilNewLine);
            queue!(out, cursor::MoveTo(0, row), Print(line.unwrap_or_default()), clear)?;
        }
        Ok(out.flush()?)
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        // These fail only when the terminal is gone.
        execute!(stdout(), cursor::Show, terminal::EnableLineWrap, LeaveAlternateScreen).ok();
        terminal::disable_raw_mode().ok();
    }
}
