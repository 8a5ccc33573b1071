use super::*;
use crate::{Gap, NO_VALUE};

fn words(shape: Shape) -> Vec<Word> {
    (0..shape.words()).map(|_| Word::new()).collect()
}

#[test]
fn the_history_holds_as_many_frames_as_slots() {
    let shape = Shape::new(1, 4);
    let words = words(shape);
    let mut writer = Writer::new(&words[..], shape).unwrap();
    let (reader, mut frame) = (writer.reader(), [Reading::PENDING]);
    assert_eq!(reader.read(None, &mut frame), Err(Miss::NotYet));
    for n in 1..=6 {
        writer.publish(n * 100, &[Reading::ok(n as i64)]).unwrap();
    }
    assert_eq!(reader.read(None, &mut frame), Ok(Stamp { number: 6, time_ns: 600, complete: true }));
    assert_eq!((reader.read(Some(3), &mut frame).unwrap().time_ns, frame), (300, [Reading::ok(3)]));
    assert_eq!(reader.read(Some(2), &mut frame), Err(Miss::Overwritten));
    assert_eq!(reader.read(Some(7), &mut frame), Err(Miss::NotYet));
}

#[test]
fn statuses_travel_with_their_values() {
    let shape = Shape::new(11, 2);
    let words = words(shape);
    let mut frame = [Reading::ok(-5); 11];
    (frame[3], frame[10]) = (Reading::estimated(7), Reading::missing(Gap::Lost));
    let mut writer = Writer::new(&words[..], shape).unwrap();
    writer.publish(1, &frame).unwrap();

    let (mut values, mut statuses, mut copy) = ([0; 11], [0xff; 11], [Reading::PENDING; 11]);
    assert!(!writer.reader().read_flat(None, &mut values, Some(&mut statuses)).unwrap().complete);
    assert_eq!(values, [-5, -5, -5, 7, -5, -5, -5, -5, -5, -5, NO_VALUE]);
    assert_eq!(statuses, [0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 7]);
    writer.reader().read(None, &mut copy).unwrap();
    assert_eq!(copy, frame);
}

#[test]
fn flat_frames_of_any_length_arrive_whole() {
    for (events, odd_one) in
        (1..50).flat_map(|events| [None, Some(0), Some(events - 1)].map(|at| (events, at)))
    {
        let shape = Shape::new(events, 2);
        let words = words(shape);
        let mut writer = Writer::new(&words[..], shape).unwrap();
        let reading = |at| if odd_one == Some(at) { Reading::estimated } else { Reading::ok }(at as i64);
        writer.publish(1, &(0..events).map(reading).collect::<Vec<_>>()).unwrap();

        let (mut values, mut alone, mut statuses) = (vec![-1; events], vec![-1; events], vec![0xff; events]);
        assert!(writer.reader().read_flat(None, &mut values, Some(&mut statuses)).unwrap().complete);
        writer.reader().read_flat(None, &mut alone, None).unwrap();
        assert_eq!((&values, &alone), (&(0..events as i64).collect(), &values));
        assert_eq!(statuses, (0..events).map(|at| u8::from(odd_one == Some(at))).collect::<Vec<_>>());
    }
}

#[test]
fn wrong_lengths_are_refused() {
    let shape = Shape::new(2, 2);
    let words = words(shape);
    assert!(Writer::new(&words[1..], shape).is_none());
    let mut writer = Writer::new(&words[..], shape).unwrap();
    assert_eq!(writer.publish(0, &[Reading::ok(1)]), Err(Miss::Length));
    assert_eq!(writer.reader().read_flat(None, &mut [0; 2], Some(&mut [0; 3])), Err(Miss::Length));
}
