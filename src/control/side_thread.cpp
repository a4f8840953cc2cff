#include "control/side_thread.h"

#include <utility>

#include "base/signal_block.h"

namespace heapspy {

void SideThread::start(std::function<void()> work) {
  const SignalBlock block;
  result_ = std::async(std::launch::async, std::move(work));
}

SideThread::~SideThread() {
  resume();
  while (result_.valid() && result_.wait_for(Seconds(0.001)) != std::future_status::ready) {
    const std::scoped_lock lock(mutex_);
    errand_ = {};  // It fails.
  }
}

void SideThread::run_on_main(const std::function<void()>& errand) {
  std::unique_lock lock(mutex_);
  errand_ = std::packaged_task<void()>(errand);
  std::future<void> done = errand_.get_future();
  lock.unlock();
  done.get();
}

void SideThread::park_if_asked() {
  Parking asked = Parking::asked;
  if (parking_.load(std::memory_order_relaxed) == asked && std::this_thread::get_id() != main_ &&
      parking_.compare_exchange_strong(asked, Parking::parked))
    parking_.wait(Parking::parked);
}

bool SideThread::park() {
  Parking running = Parking::no;
  parking_.compare_exchange_strong(running, Parking::asked);
  return !result_.valid() || result_.wait_for(Seconds(0.0005)) == std::future_status::ready ||
         parking_ == Parking::parked;
}

void SideThread::resume() {
  parking_ = Parking::no;
  parking_.notify_one();
}

bool SideThread::has_ended(Seconds patience) {
  std::unique_lock lock(mutex_);
  std::packaged_task<void()> errand = std::exchange(errand_, {});
  lock.unlock();
  if (errand.valid()) errand();
  if (result_.wait_for(patience) != std::future_status::ready) return false;
  result_.get();
  return true;
}

}  // namespace heapspy
