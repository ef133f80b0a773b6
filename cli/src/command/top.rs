//! `top`: owns the terminal, and gives it back however the command ends.

use std::{
    io::{self, IsTerminal},
    ops::ControlFlow,
    pin::pin,
    time::Duration,
};

use anyhow::{Context, Result};
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};
use tokio::sync::mpsc;

use super::flags::Live;
use crate::{
    problem::require,
    render::{Output, top::Screen},
    view::live::Detail,
};

const REDRAW_EVERY: Duration = Duration::from_millis(250);

/// Leaves raw mode and the alternate screen as it is dropped. ratatui's hook does so on a panic.
struct Restore;

impl Drop for Restore {
    fn drop(&mut self) {
        // It fails only if the terminal is gone.
        ratatui::try_restore().ok();
    }
}

pub(crate) async fn run(flags: &Live, out: &Output) -> Result<()> {
    require!(
        io::stdout().is_terminal(),
        "top needs a terminal",
        "for a pipe or a file, use `kubectl headroom events --watch`"
    );
    let mut session = flags.start(Detail::Numbers, out).await?;
    let mut screen =
        Screen::new(session.cluster.context.clone(), session.cluster.namespace.clone());
    let mut ended = pin!(termination()?);
    let _restore = Restore;
    let mut terminal = ratatui::try_init().context("cannot take over the terminal")?;
    let (mut inputs, mut ticks) = (read_terminal(), tokio::time::interval(REDRAW_EVERY));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
    loop {
        tokio::select! {
            event = session.advance() => {
                if let Some(event) = event {
                    screen.add(event);
                }
                continue;
            }
            input = inputs.recv() => {
                if input.is_none_or(|input| handle_key(&mut screen, &input).is_break()) {
                    return Ok(());
                }
            }
            _ = ticks.tick() => {}
            () = &mut ended => return Ok(()),
        }
        terminal.draw(|frame| screen.draw(frame, &session.state))?;
    }
}

fn handle_key(screen: &mut Screen, input: &Event) -> ControlFlow<()> {
    let Some(key) = input.as_key_event().filter(|key| key.kind != KeyEventKind::Release) else {
        return ControlFlow::Continue(());
    };
    match key.code {
        KeyCode::Char('q') | KeyCode::Esc => return ControlFlow::Break(()),
        // In raw mode, the terminal sends no signal.
        KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => {
            return ControlFlow::Break(());
        }
        KeyCode::Char('s') => (screen.order, screen.scroll) = (screen.order.next(), 0),
        KeyCode::Down | KeyCode::Char('j') => screen.scroll += 1,
        KeyCode::Up | KeyCode::Char('k') => screen.scroll = screen.scroll.saturating_sub(1),
        KeyCode::PageDown => screen.scroll += screen.page,
        KeyCode::PageUp => screen.scroll = screen.scroll.saturating_sub(screen.page),
        _ => {}
    }
    ControlFlow::Continue(())
}

/// Reads keys and changes of size. The channel closes if the terminal does.
fn read_terminal() -> mpsc::Receiver<Event> {
    let (sender, inputs) = mpsc::channel(16);
    std::thread::spawn(move || {
        while event::read().is_ok_and(|input| sender.blocking_send(input).is_ok()) {}
    });
    inputs
}

/// Waits for a signal to end. It listens from now on, and not only from the first poll.
#[cfg(unix)]
fn termination() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let kinds =
        [SignalKind::terminate, SignalKind::interrupt, SignalKind::hangup, SignalKind::quit];
    let mut signals =
        kinds.into_iter().map(|kind| signal(kind())).collect::<io::Result<Vec<_>>>()?;
    Ok(async move {
        futures::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    })
}

#[cfg(not(unix))]
fn termination() -> io::Result<impl Future<Output = ()>> {
    Ok(std::future::pending())
}
