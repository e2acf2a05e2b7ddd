//! Seeded random keys, mouse events, pastes and screen sizes.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind};
use proptest::prelude::*;
use ratatui::layout::Size;

use super::driver::{DISPLAY_OPTIONS, TestDriver};
use crate::case::Case;
use crate::testing;
use crate::tui::app::App;

#[derive(Clone, Debug)]
enum Input {
    Key(char),
    Event(Event),
    Resize(u16, u16),
    RunTasks(usize),
}

fn generate_input() -> impl Strategy<Value = Input> {
    // Without S and e, which would write files to random paths.
    let keys: Vec<char> =
        "←→↑↓←→↑↓\t\t\n\n\n\n\x1b\x1b⌫xrnN-+[]=pPmMoyvawgicftbBuUsC .>L#ORhT?0129你".chars().collect();
    let mouse_kinds = [
        MouseEventKind::Down(MouseButton::Left),
        MouseEventKind::Drag(MouseButton::Left),
        MouseEventKind::Up(MouseButton::Left),
        MouseEventKind::ScrollDown,
        MouseEventKind::ScrollUp,
    ];
    let build_mouse_input = |(kind, column, row)| {
        Input::Event(Event::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE }))
    };
    let special_keys =
        [KeyCode::Home, KeyCode::End, KeyCode::PageUp, KeyCode::PageDown, KeyCode::BackTab, KeyCode::Delete];
    prop_oneof![
        20 => prop::sample::select(keys).prop_map(Input::Key),
        4 => (prop::sample::select(mouse_kinds.to_vec()), 0..120u16, 0..40u16).prop_map(build_mouse_input),
        1 => prop::sample::select(special_keys.to_vec()).prop_map(|key| Input::Event(Event::Key(key.into()))),
        1 => "[a \u{301}你🌍\t\r\n\x1b]{0,30}".prop_map(|text| Input::Event(Event::Paste(text))),
        2 => (prop_oneof![1..4u16, 48..54u16, 1..220u16, 50..220u16], prop_oneof![1..4u16, 15..19u16, 1..70u16, 16..70u16]).prop_map(|(width, height)| Input::Resize(width, height)),
        2 => (prop::char::range('a', 'z'), prop::sample::select(vec![KeyModifiers::CONTROL, KeyModifiers::ALT])).prop_map(|(letter, modifiers)| Input::Event(Event::Key(KeyEvent::new(KeyCode::Char(letter), modifiers)))),
        6 => (1..30usize).prop_map(Input::RunTasks),
    ]
}

proptest! {
    #![proptest_config(testing::build_proptest_config(40))]

    #[test]
    fn no_input_at_any_size_panics_or_draws_a_control_character(inputs in prop::collection::vec(generate_input(), 150), case_index in 0..4) {
        let mut driver = match case_index {
            0 => TestDriver::with_m1_case(100, 30),
            1 => TestDriver::with_app((100, 30), |storage| App::new(Case::new(testing::build_config_with_experts("llama")), storage, DISPLAY_OPTIONS)),
            _ => TestDriver::new(100, 30),
        };
        for input in inputs {
            match input {
                Input::Key(key) => drop(driver.send_keys(&key.to_string())),
                Input::Event(event) => driver.send_event(event),
                Input::Resize(width, height) => driver.app.ui.screen_size = Size::new(width, height),
                Input::RunTasks(task_count) => drop((0..task_count).take_while(|_| driver.run_next_task()).count()),
            }
            prop_assert!(driver.render_frame().0.content.iter().all(|cell| !cell.symbol().contains(char::is_control)));
        }
    }
}
