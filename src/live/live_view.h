#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "live/report_browser.h"
#include "live/terminal.h"
#include "watch/report_feed.h"
#include "watch/report_saver.h"

namespace heapspy {

// The top-like screen. It does nothing where there is no terminal to take.
class LiveView final : public Spectator {
 public:
  LiveView(Console& console, ReportSaver& saver, ReportFeed::Prepare prepare)
      : console_(console), saver_(saver), feed_(Detail::largest_sites, std::move(prepare)) {}
  LiveView(const LiveView&) = delete;
  LiveView& operator=(const LiveView&) = delete;
  ~LiveView() override { suspend(); }

  void begin() override;
  void take_turn(RunningWatch& watch) override;
  void suspend() override;
  void end() override { feed_.stop(); }

 private:
  void obey(Key key, RunningWatch& watch);
  void tell(std::string_view status);
  void draw();

  Console& console_;
  ReportSaver& saver_;
  ReportFeed feed_;
  std::unique_ptr<Terminal> terminal_;
  ReportBrowser browser_;
  std::string status_;
  bool is_scanning_ = false;
  bool is_stale_ = true;
};

}  // namespace heapspy
