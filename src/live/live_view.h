#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "control/report_saver.h"
#include "live/report_browser.h"
#include "live/terminal.h"

namespace heapspy {

// The top-like screen. It does nothing where there is no terminal to take.
class LiveView final : public WatchObserver {
 public:
  LiveView(EventLoop& loop, ReportSaver& saver) : loop_(loop), saver_(saver) {}
  LiveView(const LiveView&) = delete;
  LiveView& operator=(const LiveView&) = delete;
  ~LiveView() override { suspend(); }

  void begin() override;
  void take_turn(WatchSource& source) override;
  void suspend() override;

 private:
  void obey(Key key, WatchSource& source);
  void ask_for_report(WatchSource& source);
  void tell(std::string_view status);
  void draw();

  EventLoop& loop_;
  Console& console_ = loop_.console();
  ReportSaver& saver_;
  std::optional<Deadline> next_report_{Seconds(0.2)};  // Empty while one is being made.
  std::unique_ptr<Terminal> terminal_;
  ReportBrowser browser_;
  std::string status_;
  bool is_scanning_ = false;
  bool is_stale_ = true;
};

}  // namespace heapspy
