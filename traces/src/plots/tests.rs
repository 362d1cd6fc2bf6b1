use super::{Plots, Point};

fn point(value: &str, seconds: Option<f64>, samples_per_second: Option<f64>) -> Point {
    let (fits, remark) = (seconds.is_some(), String::new());
    Point {
        values: vec![value.to_owned()],
        seconds,
        samples_per_second,
        max_tile_bytes: Some(64),
        fits,
        remark,
    }
}

fn page(points: Vec<Point>) -> String {
    Plots { title: "<i>".to_owned(), keys: vec!["<k>".to_owned()], points }.page()
}

#[test]
fn a_speed_up_is_less_time_or_more_samples_than_the_first_that_was_timed() {
    let times = page(vec![point("1", None, None), point("2", Some(4.0), None), point("3", Some(1.0), None)]);
    assert!(times.contains(">1.00×<") && times.contains(">4.00×<"), "{times}");
    let rates = page(vec![point("1", Some(1.0), Some(10.0)), point("2", Some(2.0), Some(30.0))]);
    assert!(rates.contains(">3.00×<") && rates.contains("samples a second against the fullest tile"));
}

#[test]
fn each_chart_crosses_out_the_point_that_does_not_fit() {
    let page = page(vec![point("1", Some(1.0), None), point("2", None, None)]);
    let count = |tag| page.matches(tag).count();
    assert_eq!(["<figure", "<circle", "<path class=\"unfit\""].map(count), [2, 2, 2]);
}

#[test]
fn users_text_stays_text() {
    let page = page(vec![Point { remark: "<r>".to_owned(), ..point("<v>", Some(0.0), None) }]);
    assert!(["<i>", "<k>", "<v>", "<r>", "NaN"].iter().all(|text| !page.contains(text)), "{page}");
}
