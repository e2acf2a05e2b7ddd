//! Color themes. Meaning is encoded only by blue against orange and by brightness, which are
//! distinguishable under common color vision deficiencies, and by text modifiers for monochrome terminals.

use ratatui::style::{Color, Modifier, Style};

use crate::text::Mask;

pub const BOLD: Style = Style::new().add_modifier(Modifier::BOLD);
const INTENSITY_LEVEL_COUNT: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Theme {
    Dark,
    Light,
    /// The terminal's default foreground and background
    Mono,
}

#[derive(Clone, Copy, Debug)]
pub struct DisplayOptions {
    pub theme: Theme,
    pub mask: Mask,
}

#[derive(Clone, Copy)]
pub struct Palette {
    pub base: Style,
    pub dim: Style,
    pub border: Style,
    /// Blue: tokens that guidance selected, and the focused element.
    pub accent: Style,
    /// Orange: suppressed tokens, and warnings.
    pub warning: Style,
    pub selected_row: Style,
    /// For numbers, by ascending intensity.
    fg_styles: [Style; INTENSITY_LEVEL_COUNT],
    /// For tokens, by ascending intensity.
    bg_styles: [Style; INTENSITY_LEVEL_COUNT],
}

impl Theme {
    pub fn get_next(self) -> Self {
        match self {
            Self::Dark => Self::Light,
            Self::Light => Self::Mono,
            Self::Mono => Self::Dark,
        }
    }

    /// Uses only the 256 indexed colors, which every terminal supports.
    pub fn get_palette(self) -> Palette {
        let fg = |index| Style::new().fg(Color::Indexed(index));
        let bg = |index| Style::new().bg(Color::Indexed(index));
        let plain = Style::new();
        let [dim, underlined, reversed] = [Modifier::DIM, Modifier::UNDERLINED, Modifier::REVERSED]
            .map(|modifier| plain.add_modifier(modifier));
        match self {
            Self::Dark => Palette {
                base: fg(253).patch(bg(233)),
                dim: fg(245),
                border: fg(239),
                accent: fg(75),
                warning: fg(214),
                selected_row: bg(237),
                fg_styles: [fg(246), fg(253), fg(222), fg(214), fg(208).patch(BOLD)],
                bg_styles: [plain, bg(237), bg(58), bg(94), bg(166)],
            },
            Self::Light => Palette {
                base: fg(234).patch(bg(231)),
                dim: fg(242),
                border: fg(249),
                accent: fg(25),
                warning: fg(130),
                selected_row: bg(254),
                fg_styles: [fg(242), fg(234), fg(94), fg(130), fg(166).patch(BOLD)],
                bg_styles: [plain, bg(230), bg(223), bg(216), bg(208)],
            },
            Self::Mono => Palette {
                base: plain,
                dim,
                border: dim,
                accent: plain,
                warning: plain,
                selected_row: reversed,
                fg_styles: [plain, plain, plain, BOLD, BOLD],
                bg_styles: [dim, plain, underlined, BOLD, BOLD.patch(underlined)],
            },
        }
    }
}

impl Palette {
    pub fn get_guided_style(&self) -> Style {
        self.accent.add_modifier(Modifier::BOLD | Modifier::UNDERLINED)
    }

    pub fn get_suppressed_style(&self, is_cause: bool) -> Style {
        (if is_cause { self.warning.patch(BOLD) } else { Style::new() }).add_modifier(Modifier::UNDERLINED)
    }

    pub fn get_forced_style(&self) -> Style {
        BOLD.add_modifier(Modifier::ITALIC | Modifier::UNDERLINED)
    }

    /// `intensity` is from 0 to 1.
    pub fn get_fg_style(&self, intensity: f64) -> Style {
        self.fg_styles[quantize_intensity(intensity)]
    }

    /// `intensity` is from 0 to 1.
    pub fn get_bg_style(&self, intensity: f64) -> Style {
        self.bg_styles[quantize_intensity(intensity)]
    }
}

fn quantize_intensity(intensity: f64) -> usize {
    ((intensity * INTENSITY_LEVEL_COUNT as f64) as usize).min(INTENSITY_LEVEL_COUNT - 1)
}

/// Maps `value` from `minimum..=maximum` to `0..=1` on a logarithmic scale, with clamping.
pub fn compute_intensity(value: f64, minimum: f64, maximum: f64) -> f64 {
    (value.max(minimum) / minimum).log(maximum / minimum).min(1.0)
}

pub fn compute_score_intensity(score: impl Into<f64>) -> f64 {
    compute_intensity(score.into(), 3e-4, 1.0)
}

/// `penalty` is in nats.
pub fn compute_penalty_intensity(penalty: f64) -> f64 {
    compute_intensity(penalty, 0.5, 500.0)
}
