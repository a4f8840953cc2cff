// A runtime that erases its tasks' types as the well-known ones do: each task is one block, which
// starts with a header that points to a static table of functions. Both kinds have one size.

use std::future::{pending, Future};
use std::hint::black_box;
use std::pin::Pin;
use std::ptr::NonNull;
use std::task::{Context, RawWaker, RawWakerVTable, Waker};

struct Functions {
    poll: unsafe fn(NonNull<Header>),
}

#[repr(C)]
struct Header {
    state: usize,
    next: Option<NonNull<Header>>,
    functions: &'static Functions,
}

#[repr(C)]
struct Task<F> {
    header: Header,
    future: F,
}

fn idle_waker() -> RawWaker {
    static TABLE: RawWakerVTable = RawWakerVTable::new(|_| idle_waker(), |_| (), |_| (), |_| ());
    RawWaker::new(std::ptr::null(), &TABLE)
}

unsafe fn poll<F: Future>(header: NonNull<Header>) {
    let future = Pin::new_unchecked(&mut header.cast::<Task<F>>().as_mut().future);
    let _ = future.poll(&mut Context::from_waker(&Waker::from_raw(idle_waker())));
}

static mut QUEUE: Option<NonNull<Header>> = None;

fn spawn<F: Future>(future: F) {
    unsafe {
        let header = Header { state: 1, next: QUEUE, functions: &Functions { poll: poll::<F> } };
        let task = NonNull::from(Box::leak(Box::new(Task { header, future }))).cast::<Header>();
        QUEUE = Some(task);
        (black_box(task.as_ref().functions).poll)(task);
    }
}

async fn wait_for_ever(size: usize) {
    let buffer = vec![1u8; size];
    pending::<()>().await;
    black_box(&buffer);
}

async fn read_slowly(count: usize) {
    let backlog: Vec<String> = (0..count).map(|line| format!("{line:900}")).collect();
    pending::<()>().await;
    black_box(&backlog);
}

fn main() {
    for number in 0..500 {
        spawn(wait_for_ever(4000));
        if number == 250 {
            spawn(read_slowly(1000));
        }
    }
    println!("ready");
    let _ = std::io::stdin().read_line(&mut String::new());
    black_box(unsafe { QUEUE });
}
