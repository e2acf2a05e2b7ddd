//! Leave-one-word-out attribution: the text's score without each of its words.

use std::ops::Range;

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Span;

use super::context::{PaneBorder, RenderContext};
use super::format::{format_bar, pad_text, skip_rows};
use super::wrap::{TextSpan, WrappedText};
use crate::case::{NodeId, PrefixTree};
use crate::labels::Label;
use crate::text::Mask;
use crate::text::number::{format_change, format_score};
use crate::tui::theme::BOLD;

pub struct WordAblationPane<'a> {
    pub tree: &'a PrefixTree,
    /// The text up to and including the selected candidate.
    pub node: Option<NodeId>,
    pub label: Label,
    pub mask: Mask,
}

impl WordAblationPane<'_> {
    pub fn render(&self, area: Rect, context: &mut RenderContext) {
        let (tree, label, palette) = (self.tree, self.label, context.palette);
        let mut title = vec![Span::styled(format!("Words that drive {}", label.get_name()), BOLD)];
        let Some((node, full_score)) =
            self.node.and_then(|node| Some((node, tree.get_sequence_scores(node)?[label])))
        else {
            let caption = Some(vec![context.dim_text("scoring")]);
            context.render_border(area, PaneBorder { title, caption, is_focused: false, padding: 1 });
            return;
        };
        let text = tree.get_text(node);
        let ablations =
            tree.get_word_ablations(node).iter().filter(|ablation| text.get(ablation.word.clone()).is_some());
        // Each word's byte range, and the score without it.
        let mut words: Vec<(Range<usize>, f32)> =
            ablations.map(|ablation| (ablation.word.clone(), ablation.scores[label])).collect();
        let word_count = tree.count_words(node);
        title.push(
            context.dim_text(format!(" · {} up to the selected candidate", format_score(full_score, 7))),
        );
        let caption = if words.len() < word_count {
            format!("{} of {word_count} words", words.len())
        } else {
            "hotter words raise the score more".into()
        };
        let caption = Some(vec![context.dim_text(caption)]);
        let inner_area =
            context.render_border(area, PaneBorder { title, caption, is_focused: false, padding: 1 });
        let [text_area, table_area] = Layout::horizontal([Fill(1), Length((inner_area.width / 2).min(56))])
            .spacing(2)
            .areas(inner_area);

        // The fraction of the score that removing a word removes.
        let compute_attribution = |ablated_score: f32| 1.0 - f64::from(ablated_score / full_score);
        words.sort_by_key(|(range, _)| range.start);
        let (mut spans, mut offset) = (Vec::new(), 0);
        for (range, ablated_score) in &words {
            if let Some(separator) = text.get(offset..range.start) {
                let style = palette.get_bg_style(compute_attribution(*ablated_score) + 0.1);
                spans.extend([
                    TextSpan::styled(separator, palette.dim),
                    TextSpan::styled(&text[range.clone()], style),
                ]);
                offset = range.end;
            }
        }
        spans.push(TextSpan::styled(&text[offset..], palette.dim));
        let wrapped_text = WrappedText::new(&spans, text_area.width);
        wrapped_text.render(
            text_area,
            wrapped_text.get_line_count().saturating_sub(text_area.height.into()),
            context,
        );

        words.sort_by(|a, b| a.1.total_cmp(&b.1));
        let headings = context.dim_text(format!("{:14}{:>7} change", "without", "score"));
        context.render_line(Rect { height: table_area.height.min(1), ..table_area }, headings);
        let bar_width = usize::from(table_area.width).saturating_sub(29);
        for ((range, ablated_score), row_area) in words.into_iter().zip(skip_rows(table_area, 1).rows()) {
            let word = pad_text(&self.mask.apply(&text[range]), 14);
            let cells = format!(
                "{word}{:>7} {:>6} ",
                format_score(ablated_score, 6),
                format_change(full_score, ablated_score)
            );
            let bar =
                Span::styled(format_bar(compute_attribution(ablated_score), bar_width), palette.warning);
            context.render_line(row_area, vec![cells.into(), bar]);
        }
    }
}
