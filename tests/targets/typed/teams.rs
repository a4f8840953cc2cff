// Each round loses a team and its members, which point to each other.

use std::cell::RefCell;
use std::hint::black_box;
use std::rc::Rc;
use std::time::Duration;

struct Team {
    motto: String,
    members: RefCell<Vec<Rc<Member>>>,
}

struct Member {
    biography: String,
    team: Rc<Team>,
}

#[inline(never)]
fn play(round: usize) {
    let team = Rc::new(Team { motto: format!("round {round:100}"), members: RefCell::default() });
    for number in 0..black_box(2 + round % 3) {
        let member = Rc::new(Member { biography: format!("{number:300}"), team: team.clone() });
        black_box((&member.biography, &member.team.motto));
        team.members.borrow_mut().push(member);
    }
}

fn main() {
    println!("ready");
    for round in 0.. {
        play(round);
        std::thread::sleep(Duration::from_millis(2));
    }
}
