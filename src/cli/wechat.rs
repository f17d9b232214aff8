//! Logs in to WeChat, with its QR code drawn in the terminal.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use qrcode::{QrCode, render::unicode::Dense1x2};

use super::{Endpoint, print};
use crate::{
    config::{
        Config,
        channels::{self, Rights, Service},
    },
    gateway::wechat::login::{self, Person},
    model::{
        Environment,
        chat::{Channel, label},
    },
};

struct AtTerminal;

impl Person for AtTerminal {
    fn show_code(&mut self, content: &str) -> Result<()> {
        // Black on white in any theme, as a camera needs it.
        let drawn: String = QrCode::new(content)
            .map_err(anyhow::Error::msg)?
            .render::<Dense1x2>()
            .build()
            .lines()
            .map(|line| format!("\x1b[30;107m{line}\x1b[0m\n"))
            .collect();
        io::stderr().write_all(drawn.as_bytes())?;
        print::note(&format!("scan this with WeChat, or open {content} on your phone"));
        Ok(())
    }

    fn ask_for_digits(&mut self) -> Result<String> {
        print::note("type the digits that your phone shows");
        Ok(io::stdin().lines().next().context("no digits were typed")??.trim().to_owned())
    }
}

pub async fn log_in(endpoint: &Endpoint) -> Result<()> {
    ensure!(
        endpoint.remote().is_none(),
        "WeChat's login is kept where it is typed; run this on that machine"
    );
    let (paths, channel) = (&endpoint.paths, Channel::Wechat);
    channels::save_proxies(paths, channel, &Environment::current())?;
    let settings = Config::load(paths)?
        .channels
        .remove(&channel)
        .with_context(|| channels::not_set_up(channel, &paths.config_file()))?;
    let Service::Wechat { url, login: known } = &settings.service else { return Ok(()) };
    let Some((login, user)) = login::run(url, known.as_ref(), &settings.proxies, &mut AtTerminal).await?
    else {
        return Ok(());
    };
    login.save(paths)?;
    if !settings.hears(&user) {
        channels::set_rights(paths, channel, &user, Rights { writes: true, approves: false })?;
        print::note(&format!(
            "you may give tasks now. To approve too: `pilothouse channel allow wechat {} --approve`",
            label(&user)
        ));
    }
    Ok(())
}
