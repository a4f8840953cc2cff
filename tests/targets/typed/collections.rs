// As containers.cpp, in Rust.

use std::alloc::{GlobalAlloc, Layout, System};
use std::collections::{BTreeMap, HashMap, HashSet, LinkedList, VecDeque};
use std::io::BufRead;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

extern "C" {
    fn malloc_usable_size(block: *mut u8) -> usize;
}

struct Counting;
static FREED: AtomicUsize = AtomicUsize::new(0);

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        System.alloc(layout)
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        FREED.fetch_add(malloc_usable_size(block), Ordering::Relaxed);
        System.dealloc(block, layout)
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[allow(dead_code)]
struct Order {
    name: String,
    note: Option<String>,
    parts: Vec<u32>,
}

#[allow(dead_code)]
enum Event {
    Tick(u64),
    Text(String),
    Placed { order: Box<Order>, tags: Box<[String]> },
}

trait Shape {
    fn size(&self) -> usize;
}
impl Shape for Order {
    fn size(&self) -> usize {
        self.name.len()
    }
}

#[derive(Default)]
struct State {
    by_name: HashMap<String, Arc<Order>>,
    sorted: BTreeMap<u64, Order>,
    names: HashSet<Rc<str>>,
    queue: VecDeque<String>,
    list: LinkedList<Order>,
    events: Vec<Event>,
    shapes: Vec<Box<dyn Shape>>,
}

static LOG: Mutex<Vec<String>> = Mutex::new(Vec::new());
static CACHE: OnceLock<Mutex<HashMap<u64, Order>>> = OnceLock::new();

const ENTRIES: usize = 4000;

fn text(seed: u64) -> String {
    format!("key {} {}", seed % ENTRIES as u64, "x".repeat((seed % 3 * 30) as usize))
}

fn order(seed: u64) -> Order {
    let note = if seed % 2 == 0 { Some(text(seed)) } else { None };
    Order { name: text(seed), note, parts: Vec::with_capacity(16) }
}

fn replace<T>(items: &mut Vec<T>, key: u64, item: T) {
    if items.len() < ENTRIES {
        items.push(item)
    } else {
        items[key as usize] = item
    }
}

#[inline(never)]
fn churn(state: &mut State, seed: u64) {
    let key = seed % ENTRIES as u64;
    state.by_name.remove(&text(seed / 7));
    state.by_name.insert(text(seed), Arc::new(order(seed)));
    state.sorted.remove(&(key / 2));
    state.sorted.insert(key, order(seed));
    state.names.insert(text(seed).into());
    state.queue.push_back(text(seed));
    state.list.push_back(order(seed));
    if state.queue.len() > ENTRIES {
        state.queue.pop_front();
        state.list.pop_front();
    }
    let event = match seed % 3 {
        0 => Event::Tick(seed),
        1 => Event::Text(text(seed)),
        _ => Event::Placed { order: Box::new(order(seed)), tags: Box::new([text(seed), text(key)]) },
    };
    replace(&mut state.events, key, event);
    replace(&mut state.shapes, key, Box::new(order(seed)));
    replace(&mut LOG.lock().unwrap(), key, text(seed));
    CACHE.get_or_init(Default::default).lock().unwrap().insert(key, order(seed));
}

fn main() {
    let mut state = State::default();
    let mut seed = 1u64;
    for _ in 0..15 * ENTRIES {
        seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1);
        churn(&mut state, seed >> 33);
    }
    println!("ready");
    for line in std::io::stdin().lock().lines() {
        let line = line.unwrap();
        let before = FREED.load(Ordering::Relaxed);
        match line.rsplit(['.', ':']).next().unwrap() {
            "by_name" => state.by_name = Default::default(),
            "sorted" => state.sorted = Default::default(),
            "names" => state.names = Default::default(),
            "queue" => state.queue = Default::default(),
            "list" => state.list = Default::default(),
            "events" => state.events = Default::default(),
            "shapes" => state.shapes = Default::default(),
            "LOG" => *LOG.lock().unwrap() = Default::default(),
            "CACHE" => *CACHE.get().unwrap().lock().unwrap() = Default::default(),
            _ => panic!("no such holder"),
        }
        println!("{}", FREED.load(Ordering::Relaxed) - before);
    }
    std::hint::black_box(state.shapes.iter().map(|shape| shape.size()).sum::<usize>());
}
