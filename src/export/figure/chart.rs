//! Line, scatter, bar and violin charts.

use plotters::coord::Shift;
use plotters::prelude::*;

use super::{DrawResult, Drawable};

/// Without the legend. At a paper's column width, the text is then about 7 points.
const PLOT_SIZE: (u32, u32) = (440, 280);
const LEGEND_ROW_HEIGHT: i32 = 20;
/// A longer name needs a row of the legend to itself.
const MAX_SHORT_NAME_LENGTH: usize = 22;
/// The Okabe-Ito palette, which is safe for color-blind readers.
const COLORS: [RGBColor; 7] = [
    RGBColor(230, 159, 0),
    RGBColor(0, 114, 178),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(213, 94, 0),
    RGBColor(86, 180, 233),
    RGBColor(60, 60, 60),
];
const BIN_COUNT: usize = 20;

pub type Points = Vec<(f64, f64)>;

pub enum Series {
    Line(Points),
    Scatter(Points),
    Polygons(Vec<Points>),
}

pub struct Chart {
    /// The x and y titles.
    axis_titles: [String; 2],
    /// For a categorical x axis: the names at x = 0, 1, 2 and so on.
    categories: Vec<String>,
    series: Vec<(String, Series)>,
}

impl Chart {
    pub fn new(x: &str, y: &str, series: impl IntoIterator<Item = (String, Series)>) -> Self {
        Self {
            axis_titles: [x.into(), y.into()],
            categories: Vec::new(),
            series: series.into_iter().collect(),
        }
    }

    /// Each series has a bar for each category where it has a value.
    pub fn build_bars(categories: Vec<String>, y: &str, series: Vec<(String, Vec<Option<f64>>)>) -> Self {
        let width = 0.8 / series.len() as f64;
        let series = series.into_iter().zip(0..).map(|((name, heights), series_index)| {
            let build_bar = |(height, position): (Option<f64>, i32)| {
                let left = f64::from(position) - 0.4 + width * f64::from(series_index);
                Some(vec![(left, 0.0), (left, height?), (left + width, height?), (left + width, 0.0)])
            };
            (name, Series::Polygons(heights.into_iter().zip(0..).filter_map(build_bar).collect()))
        });
        Self { categories, ..Self::new("", y, series) }
    }

    /// The kernel density estimate of each group's scores.
    pub fn build_violins(y: &str, groups: Vec<(String, Vec<f64>)>) -> Self {
        let build_violin = |((_, values), position): (&(String, Vec<f64>), i32)| {
            let maximum = values.iter().copied().fold(0.0, f64::max);
            let compute_density =
                |y: f64| values.iter().map(|value| (-((value - y) / 0.03).powi(2) / 2.0).exp()).sum::<f64>();
            let outline: Points = (0..=60)
                .map(|step| maximum * f64::from(step) / 60.0)
                .map(|y| (compute_density(y), y))
                .collect();
            let max_width = outline.iter().fold(f64::MIN_POSITIVE, |max_width, point| point.0.max(max_width));
            // A minimum width keeps the tail visible.
            let build_side = |sign: f64| {
                outline.iter().map(move |&(width, y)| {
                    (f64::from(position) + sign * (0.004 + 0.42 * width / max_width), y)
                })
            };
            (String::new(), Series::Polygons(vec![build_side(1.0).chain(build_side(-1.0).rev()).collect()]))
        };
        let series: Vec<_> = groups.iter().zip(0..).map(build_violin).collect();
        Self { categories: groups.into_iter().map(|(name, _)| name).collect(), ..Self::new("", y, series) }
    }

    fn iter_points(&self) -> impl Iterator<Item = &(f64, f64)> {
        self.series
            .iter()
            .flat_map(|(_, data)| match data {
                Series::Line(points) | Series::Scatter(points) => std::slice::from_ref(points),
                Series::Polygons(polygons) => polygons,
            })
            .flatten()
    }

    /// 0 if no series has a name.
    fn count_legend_columns(&self) -> usize {
        match self.series.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0) {
            0 => 0,
            1..=MAX_SHORT_NAME_LENGTH => 2,
            _ => 1,
        }
    }
}

impl Drawable for Chart {
    fn get_size(&self) -> (u32, u32) {
        let row_count = Some(self.count_legend_columns())
            .filter(|&count| count > 0)
            .map_or(0, |count| self.series.len().div_ceil(count));
        (PLOT_SIZE.0, PLOT_SIZE.1 + LEGEND_ROW_HEIGHT as u32 * row_count as u32)
    }

    fn draw<B: DrawingBackend<ErrorType: 'static>>(&self, area: &DrawingArea<B, Shift>) -> DrawResult {
        let compute_range = |get_coordinate: fn(&(f64, f64)) -> f64, padding: f64| {
            let (low, high) = self
                .iter_points()
                .map(get_coordinate)
                .fold((0.0, 0.0), |(low, high), value| (value.min(low), value.max(high)));
            if high - low < 1e-9 { 0.0..1.0 } else { low * padding..high * padding }
        };
        let x_range = if self.categories.is_empty() {
            compute_range(|point| point.0, 1.03)
        } else {
            -0.5..self.categories.len() as f64 - 0.5
        };
        // The legend is outside the plot area, so it covers no data.
        let ((plot, legend), column_count) =
            (area.split_vertically(PLOT_SIZE.1), self.count_legend_columns() as i32);
        let mut chart = ChartBuilder::on(&plot)
            .margin(12)
            .x_label_area_size(44)
            .y_label_area_size(64)
            .build_cartesian_2d(x_range, compute_range(|point| point.1, 1.05))?;
        let format_category = |x: &f64| {
            self.categories
                .get(x.round() as usize)
                .filter(|_| (x - x.round()).abs() < 1e-6)
                .cloned()
                .unwrap_or_default()
        };
        let mut mesh = chart.configure_mesh();
        mesh.x_desc(&self.axis_titles[0])
            .y_desc(&self.axis_titles[1])
            .label_style(("sans-serif", 15))
            .disable_x_mesh()
            .y_labels(7)
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1));
        if self.categories.is_empty() {
            mesh.x_labels(7)
        } else {
            mesh.x_labels(self.categories.len() + 1).x_label_formatter(&format_category)
        }
        .draw()?;
        for (((name, data), color), series_index) in self.series.iter().zip(COLORS.iter().cycle()).zip(0..) {
            match data {
                Series::Line(points) => {
                    chart.draw_series(LineSeries::new(points.iter().copied(), color.stroke_width(2)))
                }
                Series::Scatter(points) => {
                    chart.draw_series(points.iter().map(|&point| Circle::new(point, 6, color.filled())))
                }
                Series::Polygons(polygons) => {
                    chart.draw_series(polygons.iter().map(|polygon| Polygon::new(polygon.clone(), color)))
                }
            }?;
            if column_count > 0 {
                let (x, y) = (
                    24 + 210 * (series_index % column_count),
                    LEGEND_ROW_HEIGHT * (series_index / column_count),
                );
                legend.draw(&Rectangle::new([(x, y), (x + 12, y + 12)], color.filled()))?;
                legend.draw(&Text::new(name.as_str(), (x + 18, y + 1), ("sans-serif", 15)))?;
            }
        }
        Ok(())
    }
}

/// The percentage of `values` in each bin from `low` to `high`, as a step line.
pub fn build_histogram(values: &[f64], [low, high]: [f64; 2]) -> Series {
    let (width, mut percentages) = ((high - low) / BIN_COUNT as f64, [0.0; BIN_COUNT]);
    values.iter().for_each(|value| {
        percentages[(((value - low) / width) as usize).min(BIN_COUNT - 1)] += 100.0 / values.len() as f64
    });
    Series::Line(
        percentages
            .into_iter()
            .zip(0..)
            .flat_map(|(percentage, bin)| {
                [bin, bin + 1].map(|edge| (low + width * f64::from(edge), percentage))
            })
            .collect(),
    )
}
