#include "watch/watchers.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "analysis/merge.h"
#include "base/error.h"
#include "base/text.h"
#include "report/packed.h"
#include "report/phrases.h"
#include "symbols/symbol_cache.h"
#include "target/hand_over.h"
#include "watch/all_left_out.h"

namespace heapspy {

void Watchers::start(Pid pid, const std::optional<ProcessSource>& source) {
  constexpr std::size_t most_watchers = 256;
  if (members_.size() >= most_watchers)
    throw TargetError(fmt::format("the limit is {} processes at once", most_watchers), "");
  WatchOptions options = options_;
  options.pid = pid;
  options.duration.reset();
  options.sampling.seed += started_++;
  options.known_frames = &known_frames_;
  std::list<Member> added(1);
  added.front().pid = pid;
  added.front().watcher.emplace(loop_.collect(), [&, supervisor = Pid{getpid()}](Channel& channel) {
    watch_for_supervisor(options, source, supervisor, channel);
    return "";
  });
  members_.splice(members_.end(), added);
}

std::optional<std::string> Watchers::await_attach() {
  Member& member = members_.back();
  member.watcher->set_deadline(child_patience());
  while (true) {
    std::optional<Message> message = member.watcher->poll(Seconds(1));
    if (!message) continue;
    if (message->kind == Message::Kind::ready) {
      member.watcher->set_deadline(std::nullopt);
      if (options_.recording) options_.recording->mark_as_used();
      return std::nullopt;
    }
    if (message->is_last()) {
      members_.remove_if([&](const Member& each) { return &each == &member; });
      return message->text;
    }
    receive(member, std::move(*message));
  }
}

std::vector<Watchers::Ended> Watchers::collect(Seconds patience) {
  std::vector<const Channel*> channels;
  channels.reserve(members_.size());
  for (Member& member : members_) channels.push_back(&member.watcher->channel());
  Channel::await_any(channels, patience);
  std::vector<Ended> ended;
  for (auto member = members_.begin(); member != members_.end();) {
    std::optional<Message> message = member->watcher->poll();
    if (!message) {
      ++member;
    } else if (message->is_last()) {
      Ended& end = ended.emplace_back(Ended{member->pid});
      if (message->kind == Message::Kind::failure) end.failure = message->text;
      member = members_.erase(member);
    } else {
      receive(*member, std::move(*message));
    }
  }
  return ended;
}

void Watchers::receive(Member& member, Message message) {
  using Kind = Message::Kind;
  if (message.kind == Kind::answer || message.kind == Kind::no_answer ||
      message.kind == Kind::report) {
    member.owes_answer = false;
    member.answer.clear();
  }
  if (message.kind == Kind::answer) {
    member.answer = std::move(message.text);
  } else if (message.kind == Kind::no_answer) {
    loop_.console().say(
        fmt::format("no report so far on process {}: {}", raw(member.pid), message.text));
  } else if (message.kind == Kind::report) {
    keep(member.pid, unpack(message.text));
  } else if (message.kind == Kind::skipped) {
    ++skipped_[message.text];
  } else if (message.kind == Kind::files) {
    // Most programs of a build run only once.
    for (std::string_view rest = message.text; !rest.empty();) {
      const std::string path(take_until(rest, 0));
      if (++uses_of_files_[path] == 2) cache_symbols_of(path);
    }
  } else if (message.kind == Kind::child) {
    member.watcher->channel().send(take_child(message.text) ? Kind::accepted : Kind::refusal);
  }
}

// A build may run one program thousands of times.
void Watchers::note(Notice notice) {
  constexpr std::size_t most_listed = 8;
  const auto same = std::ranges::find_if(notices_, [&](const Notice& other) {
    return other.kind == notice.kind && !other.subject.empty() && other.subject == notice.subject;
  });
  notice.message.clear();
  if (same == notices_.end()) {
    notices_.push_back(std::move(notice));
  } else if (!notice.pids.empty()) {
    same->count = std::max<std::uint64_t>(same->count, 1) + 1;
    if (same->pids.size() < most_listed) same->pids.push_back(notice.pids.front());
  }
}

void Watchers::keep(Pid pid, Report report) {
  if (report.processes.empty()) {
    for (Notice& notice : report.notices) note(std::move(notice));
    return;
  }
  time_in_watches_ += Seconds(report.watch.seconds);
  children_started_ += report.processes.front().children.value_or(0);
  // Reading the C library's debug file takes longer than most programs of a test suite run.
  if (report.processes.front().start)
    remember_frames(report, known_frames_, FramesFor::any_process);
  if (pid == options_.pid || is_worth_mention(report))
    reports_.emplace(std::pair(pid != options_.pid, pid), std::move(report));
}

bool Watchers::take_child(const std::string& plan) {
  HandOver hand_over;
  if (is_finishing_ || plan.size() != sizeof hand_over) return false;
  std::memcpy(&hand_over, plan.data(), plan.size());
  try {
    start(hand_over.pid, ProcessSource{[&] { return take_over(hand_over); }, hand_over.origin});
    return true;
  } catch (const TargetError& error) {
    note({.kind = NoticeKind::process_not_watched,
          .cause = error.what(),
          .pids = {raw(hand_over.pid)}});
    return false;
  }
}

void Watchers::finish() {
  is_finishing_ = true;
  for (Member& member : members_) member.watcher->channel().send(Message::Kind::finish);
}

bool Watchers::gather_for_report() {
  for (Member& member : members_) {
    if (!is_gathering_) member.owes_answer = member.watcher->channel().send(Message::Kind::request);
  }
  is_gathering_ = std::ranges::any_of(members_, &Member::owes_answer);
  return !is_gathering_;
}

Report Watchers::combine(Seconds elapsed) {
  for (const Member& member : members_) {
    if (member.answer.empty()) continue;
    Report report = unpack(member.answer);
    time_in_watches_ += Seconds(report.watch.seconds);
    reports_.emplace(std::pair(member.pid != options_.pid, member.pid), std::move(report));
  }
  Notice skipped{NoticeKind::programs_skipped};
  for (const auto& [name, count] : skipped_) {
    skipped.subject += (skipped.count > 0 ? ", " : "") + name;
    skipped.count += count;
  }
  skipped.subject = shortened(skipped.subject, 200);
  if (skipped.count > 0) note(skipped);
  for (Notice& notice : notices_) notice = worded(std::move(notice));
  if (reports_.empty()) {
    const std::string why =
        "nothing was watched" + (notices_.empty() ? "" : ". " + notices_.front().message);
    if (skipped.count > 0 && notices_.size() == 1) throw AllLeftOut(why, "");
    throw TargetError(why, "");
  }

  Merger merger(Merger::Sites::kept_apart);
  for (auto& [order, report] : reports_) merger.add(std::move(report));
  Report whole = std::move(merger).finish();
  // A tree is followed all the time, also while none of its programs is watched. One process's
  // programs come one after another, and their times leave out the attaches and scans between them.
  const Seconds watched = options_.follow_children ? elapsed : std::min(elapsed, time_in_watches_);
  whole.watch.seconds = std::max(whole.watch.seconds, std::round(watched.count() * 1000) / 1000);
  std::ranges::move(notices_, std::back_inserter(whole.notices));
  return whole;
}

}  // namespace heapspy
