//! `top`: owns the terminal, and redraws it after each poll.

mod screen;

use crate::target::Target;
use crate::watch::{self, Summary, Watcher};
use anyhow::{Context, Result};
use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use crossterm::style::Print;
use crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use crossterm::{cursor, execute, queue};
use signal_hook::consts::{SIGINT, SIGTERM};
use std::io::{IsTerminal, Write, stdout};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::time::Duration;

const KEY_POLL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    watch: watch::PollArgs,
    /// Print one interval's figures and exit, as happens when the output is not a terminal
    #[arg(long)]
    once: bool,
}

pub fn run(target: Target, args: &Args) -> Result<()> {
    let mut watcher = Watcher::new(target, false)?;
    let first = watcher.poll();
    let summary = Summary::between(&first, &first);
    let updates = watcher.stream(first, &args.watch);
    if stdout().is_terminal() && !args.once {
        return show_live(summary, &updates);
    }
    let (_, summary) = updates.recv().context("polling has stopped")?;
    Ok(writeln!(stdout(), "{}", screen::lines(&summary).join("\n"))?)
}

fn show_live(mut summary: Summary, updates: &Receiver<(watch::Snapshot, Summary)>) -> Result<()> {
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
        if let Ok((_, latest)) = updates.try_recv() {
            summary = latest;
            screen.draw(&summary)?;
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
            let line = if row + 1 == height { Some("q quits".into()) } else { lines.next() };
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
