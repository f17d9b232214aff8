//! How the panes of a window share its room.

use ratatui::layout::{Position, Rect};
use serde::{Deserialize, Serialize};

use super::PaneId;

/// What a split's `share` is out of.
pub const WHOLE: u16 = 1000;
/// The smallest width or height of a pane: a border on each side, and one cell between them.
const LEAST: u16 = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    Pane(PaneId),
    /// `share` is that of the first part.
    Split {
        side: Side,
        share: u16,
        parts: Box<[Layout; 2]>,
    },
}

/// Where the second part of a split lies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Side {
    Right,
    Down,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum, strum::VariantArray,
)]
#[serde(rename_all = "kebab-case")]
pub enum Preset {
    Columns,
    Rows,
    /// The first pane on the left, and the others stacked beside it
    MainLeft,
    MainTop,
    #[default]
    Tiled,
}

/// The line between the two parts of a split.
#[derive(Clone, Debug, PartialEq)]
pub struct Divider {
    /// Which part to take at each split above it.
    pub path: Vec<usize>,
    pub side: Side,
    area: Rect,
    /// The first column or row of the second part.
    pub at: u16,
}

impl Side {
    /// The start and the length of `area` along the way from the first part to the second.
    fn span(self, area: Rect) -> (u16, u16) {
        if self == Self::Right { (area.x, area.width) } else { (area.y, area.height) }
    }

    pub fn of(self, point: Position) -> u16 {
        if self == Self::Right { point.x } else { point.y }
    }

    fn cut(self, area: Rect, share: u16) -> [Rect; 2] {
        let length = self.span(area).1;
        let wanted =
            ((u32::from(length) * u32::from(share) + u32::from(WHOLE / 2)) / u32::from(WHOLE)) as u16;
        let first =
            if length >= 2 * LEAST { wanted.clamp(LEAST, length - LEAST) } else { wanted.min(length) };
        match self {
            Self::Right => {
                [Rect { width: first, ..area }, Rect { x: area.x + first, width: length - first, ..area }]
            }
            Self::Down => {
                [Rect { height: first, ..area }, Rect { y: area.y + first, height: length - first, ..area }]
            }
        }
    }
}

impl Divider {
    /// The share that puts it at this column or row.
    pub fn share_at(&self, at: u16) -> u16 {
        let (start, length) = self.side.span(self.area);
        (u32::from(at.saturating_sub(start).min(length)) * u32::from(WHOLE) / u32::from(length.max(1))) as u16
    }

    /// Whether `point` is on the divider, which includes the borders on both sides of it.
    pub fn is_at(&self, point: Position) -> bool {
        self.area.contains(point) && [self.at.saturating_sub(1), self.at].contains(&self.side.of(point))
    }
}

impl Layout {
    /// None if there is no pane.
    pub fn of(panes: &[PaneId], preset: Preset) -> Option<Self> {
        let line =
            |panes: &[PaneId], side| Self::evenly(panes.iter().copied().map(Self::Pane).collect(), side);
        let main = |side, other| {
            Self::evenly(
                line(panes.get(..1)?, side).into_iter().chain(line(&panes[1..], other)).collect(),
                side,
            )
        };
        match preset {
            Preset::Columns => line(panes, Side::Right),
            Preset::Rows => line(panes, Side::Down),
            Preset::MainLeft => main(Side::Right, Side::Down),
            Preset::MainTop => main(Side::Down, Side::Right),
            Preset::Tiled => {
                let columns = (1..).find(|columns| columns * columns >= panes.len())?;
                Self::evenly(
                    panes.chunks(columns).filter_map(|row| line(row, Side::Right)).collect(),
                    Side::Down,
                )
            }
        }
    }

    fn evenly(mut parts: Vec<Self>, side: Side) -> Option<Self> {
        let last = parts.pop()?;
        let join = |rest, (part, count): (Self, u16)| Self::Split {
            side,
            share: WHOLE / count,
            parts: Box::new([part, rest]),
        };
        Some(parts.into_iter().rev().zip(2..).fold(last, join))
    }

    pub fn panes(&self) -> Vec<PaneId> {
        self.areas(Rect::ZERO).into_iter().map(|(pane, _)| pane).collect()
    }

    pub fn areas(&self, area: Rect) -> Vec<(PaneId, Rect)> {
        match self {
            Self::Pane(pane) => vec![(*pane, area)],
            Self::Split { side, share, parts } => {
                parts.iter().zip(side.cut(area, *share)).flat_map(|(part, area)| part.areas(area)).collect()
            }
        }
    }

    /// Outer ones first.
    pub fn dividers(&self, area: Rect) -> Vec<Divider> {
        let Self::Split { side, share, parts } = self else { return Vec::new() };
        let areas = side.cut(area, *share);
        let inner = (0..2).flat_map(|index| {
            parts[index]
                .dividers(areas[index])
                .into_iter()
                .map(move |inner| Divider { path: [vec![index], inner.path.clone()].concat(), ..inner })
        });
        [Divider { path: Vec::new(), side: *side, area, at: side.span(areas[1]).0 }]
            .into_iter()
            .chain(inner)
            .collect()
    }

    /// Which part to take at each split, to come to `pane`.
    pub fn path_to(&self, pane: PaneId) -> Option<Vec<usize>> {
        match self {
            Self::Pane(own) => (*own == pane).then(Vec::new),
            Self::Split { parts, .. } => {
                (0..2).find_map(|index| Some([vec![index], parts[index].path_to(pane)?].concat()))
            }
        }
    }

    pub fn at(&mut self, path: &[usize]) -> Option<&mut Self> {
        match (path.split_first(), self) {
            (None, own) => Some(own),
            (Some((index, rest)), Self::Split { parts, .. }) => parts.get_mut(*index)?.at(rest),
            (Some(_), Self::Pane(_)) => None,
        }
    }

    pub fn replace(&mut self, pane: PaneId, with: Self) {
        if let Some(place) = self.path_to(pane).and_then(|path| self.at(&path)) {
            *place = with;
        }
    }

    /// The layout without `pane`, whose neighbour takes its room.
    pub fn without(self, pane: PaneId) -> Option<Self> {
        match self {
            Self::Pane(own) => (own != pane).then_some(self),
            Self::Split { side, share, parts } => match parts.map(|part| part.without(pane)) {
                [Some(first), Some(second)] => {
                    Some(Self::Split { side, share, parts: Box::new([first, second]) })
                }
                [first, second] => first.or(second),
            },
        }
    }

    /// Of the panes that touch that edge of `pane`, the one that shares the most of it.
    pub fn neighbour(&self, pane: PaneId, side: Side, is_forward: bool, area: Rect) -> Option<PaneId> {
        let areas = self.areas(area);
        let own = areas.iter().find(|(id, _)| *id == pane)?.1;
        let end = |(start, length): (u16, u16)| start + length;
        let across = if side == Side::Right { Side::Down } else { Side::Right };
        let shared = |other: Rect| {
            end(across.span(own))
                .min(end(across.span(other)))
                .saturating_sub(across.span(own).0.max(across.span(other).0))
        };
        let touches = |other: Rect| {
            if is_forward {
                end(side.span(own)) == side.span(other).0
            } else {
                end(side.span(other)) == side.span(own).0
            }
        };
        areas
            .iter()
            .rev()
            .filter(|(_, other)| touches(*other) && shared(*other) > 0)
            .max_by_key(|(_, other)| shared(*other))
            .map(|(id, _)| *id)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use strum::VariantArray;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn panes_fill_any_area_exactly(count in 1i64..12, preset in prop::sample::select(Preset::VARIANTS), gone in 0i64..12, size in (0u16..200, 0u16..60)) {
            let (mut panes, whole) = (Vec::from_iter((0..=count).map(PaneId)), Rect::new(1, 2, size.0, size.1));
            let layout = Layout::of(&panes, preset).unwrap().without(PaneId(gone)).unwrap();
            panes.retain(|pane| pane.0 != gone);
            prop_assert_eq!(layout.panes(), panes);
            let areas = layout.areas(whole);
            prop_assert!(whole.positions().all(|point| areas.iter().filter(|(_, area)| area.contains(point)).count() == 1));
        }
    }

    #[test]
    fn a_neighbour_is_found_by_direction_and_a_divider_moves_to_where_it_is_put() {
        let (mut layout, area) =
            (Layout::of(&[1, 2, 3].map(PaneId), Preset::MainLeft).unwrap(), Rect::new(0, 1, 100, 31));
        let from = |pane, side, is_forward| {
            layout.neighbour(PaneId(pane), side, is_forward, area).map(|pane| pane.0)
        };
        assert_eq!(
            [
                from(1, Side::Right, true),
                from(3, Side::Right, false),
                from(3, Side::Down, false),
                from(1, Side::Down, true)
            ],
            [Some(2), Some(1), Some(2), None]
        );
        let divider = layout.dividers(area).pop().unwrap();
        let Some(Layout::Split { share, .. }) = layout.at(&divider.path) else { panic!() };
        *share = divider.share_at(8);
        assert_eq!(layout.areas(area)[2].1, Rect::new(50, 8, 50, 24));
    }
}
