//! What the user's terminal can show, as far as its variables tell, and what stands in for the rest.

use std::borrow::Cow;

use anstyle::{Ansi256Color, RgbColor};
use anstyle_lossy::palette;
use anyhow::Result;
use ratatui::style::Color;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::{
    config::{
        Colours, Config, Paths,
        theme::{self, Theme},
    },
    model::Environment,
};

/// These terminals have 24-bit colour. They are known by TERM, since ssh does not pass on COLORTERM.
const RICH: [&str; 7] = ["kitty", "alacritty", "ghostty", "wezterm", "foot", "direct", "truecolor"];

/// Each group of our signs, and the character that stands for it. Weight tells focus, so it stays.
const SIGNS: [(&str, char); 22] = [
    ("─−", '-'),
    ("━≡", '='),
    ("│▏▎▍", '|'),
    ("┃█▋▊▉■┏┓┗┛", '#'),
    ("╭╮╰╯┌┐└┘├┤┬┴┼✓", '+'),
    ("▲", '!'),
    ("●◉•", '*'),
    ("○", 'o'),
    ("◌⋮∴", ':'),
    ("✗", 'x'),
    ("⊘", '/'),
    ("·░", '.'),
    ("…", '~'),
    ("▌›→⇒»↗", '>'),
    ("←«↵", '<'),
    ("↑", '^'),
    ("↓", 'v'),
    ("“”", '"'),
    ("‘’", '\''),
    ("–—", '-'),
    ("↻", '@'),
    ("\u{a0}", ' '),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Capabilities {
    pub colours: Colours,
    pub unicode: bool,
}

impl Capabilities {
    pub fn of(shell: &Environment, config: &Config) -> Self {
        let term = shell.get("TERM").unwrap_or_default();
        let is_ancient = term == "dumb"
            || term.strip_prefix("vt").is_some_and(|model| model.starts_with(char::is_numeric));
        let colours = if shell.get("NO_COLOR").is_some() || is_ancient {
            Colours::None
        } else if matches!(shell.get("COLORTERM"), Some("truecolor" | "24bit"))
            || RICH.iter().any(|name| term.contains(name))
        {
            Colours::True
        } else if term.contains("256") {
            Colours::Indexed
        } else {
            Colours::Sixteen
        };
        // Many logins get no locale at all, and nearly all of their terminals have Unicode.
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(|name| shell.get(name));
        let unicode =
            locale.map_or(!is_ancient, |name| name.to_lowercase().replace('-', "").contains("utf8"));
        Self { colours: config.colours.unwrap_or(colours), unicode: config.unicode.unwrap_or(unicode) }
    }

    /// In 16 colours or none, fine shades would fall together, and text vanish in its background.
    pub fn theme(self, paths: &Paths, name: &str) -> Result<Theme> {
        let wanted = Theme::load(paths, name)?;
        let is_shown = |colour| match self.colours {
            Colours::None => false,
            Colours::Sixteen => index(colour).is_some_and(|index| index < 16),
            Colours::Indexed | Colours::True => true,
        };
        if wanted.colours().all(is_shown) { Ok(wanted) } else { Theme::load(paths, theme::DEFAULT) }
    }

    /// The nearest colour that the terminal has. None is its default colour.
    pub fn colour(self, colour: Color) -> Option<anstyle::Color> {
        let exact = match colour {
            Color::Rgb(red, green, blue) => RgbColor(red, green, blue).into(),
            other => {
                let indexed = Ansi256Color(index(other)?);
                indexed.into_ansi().map_or(indexed.into(), anstyle::Color::Ansi)
            }
        };
        match (self.colours, exact) {
            (Colours::None, _) => None,
            (Colours::Sixteen, _) => Some(anstyle_lossy::color_to_ansi(exact, palette::VGA).into()),
            (Colours::Indexed, anstyle::Color::Rgb(rgb)) => Some(anstyle_lossy::rgb_to_xterm(rgb).into()),
            _ => Some(exact),
        }
    }

    /// Replaces the characters that the terminal cannot show, and keeps the width.
    pub fn text(self, text: &str) -> Cow<'_, str> {
        if self.unicode || text.is_ascii() {
            return text.into();
        }
        let plain = |grapheme: &str| match SIGNS.iter().find(|(signs, _)| signs.contains(grapheme)) {
            _ if grapheme.is_ascii() => grapheme.to_owned(),
            Some((_, plain)) => plain.to_string(),
            // The cell behind a wide character counts as blank, and is not drawn again when that goes.
            None => format!("{:1$.1$}", "?", grapheme.width()),
        };
        text.graphemes(true).map(plain).collect::<String>().into()
    }
}

fn index(colour: Color) -> Option<u8> {
    use Color::*;
    const NAMED: [Color; 16] = [
        Black,
        Red,
        Green,
        Yellow,
        Blue,
        Magenta,
        Cyan,
        Gray,
        DarkGray,
        LightRed,
        LightGreen,
        LightYellow,
        LightBlue,
        LightMagenta,
        LightCyan,
        White,
    ];
    match colour {
        Indexed(index) => Some(index),
        named => (0..).zip(NAMED).find_map(|(index, one)| (one == named).then_some(index)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::tests::load;

    fn of(variables: &str, config: &str) -> (Colours, bool) {
        let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
        let shell = Environment(pairs.map(|(name, value)| (name.into(), value.into())).collect());
        let Capabilities { colours, unicode } = Capabilities::of(&shell, &load(config).unwrap());
        (colours, unicode)
    }

    #[test]
    fn variables_tell_what_a_terminal_shows_and_settings_overrule_them() {
        assert_eq!(of("TERM=unheard-of", ""), (Colours::Sixteen, true));
        assert_eq!(of("TERM=tmux-256color LANG=de_DE.utf8", ""), (Colours::Indexed, true));
        assert_eq!(of("TERM=xterm-kitty LANG=en_US.UTF-8 LC_ALL=C", ""), (Colours::True, false));
        assert_eq!(of("TERM=xterm COLORTERM=truecolor NO_COLOR=1", ""), (Colours::None, true));
        assert_eq!(of("TERM=vt100", ""), (Colours::None, false));
        assert_eq!(of("TERM=vt100", "colours = 256\nunicode = true"), (Colours::Indexed, true));
    }
}
