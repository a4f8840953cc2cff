// The words that a report has for frames, sites and notices.

#include <gtest/gtest.h>

#include "base/descriptor.h"
#include "base/ids.h"
#include "json_text.h"
#include "made_up_report.h"
#include "report/advice.h"
#include "report/phrases.h"

namespace heapspy {
namespace {

TEST(Names, AreShortenedWithoutBeingBroken) {
  for (const auto& [whole, brief] : std::vector<std::pair<std::string, std::string>>{
           {"operator()", "operator()"},
           {"main::{lambda(int)#1}::operator()(int) const", "main::{lambda#1}::operator()"},
           {"Text::operator<<(char const*)", "Text::operator<<"},
           {"Map<int>::operator[](int const&)", "Map::operator[]"},
           {"operator new(unsigned long)", "operator new"},
           {"std::panic::catch_unwind::<app::run, ()>", "std::panic::catch_unwind"}})
    EXPECT_EQ(frame_name({.function = whole}, false), brief);
}

TEST(Phrases, BlocksWereFreedAtExitOnlyIfTheProcessExited) {
  MadeUp report;
  Report::Site& site = report.add(Verdict::growing, 100, {"log"});
  site.history = {{1, 4096}};
  const auto says_so = [&] {
    return std::ranges::count(site_sentences(report, site),
                              "It grew to 4.0 KiB, and was freed only at exit");
  };
  EXPECT_EQ(says_so(), 0);
  report.processes[0].end = WatchEnd::exited;
  EXPECT_EQ(says_so(), 1);
}

TEST(Notices, EachKindHasItsOwnNameAndIsInTheSchema) {
  const std::string schema = read_file(REPORT_SCHEMA).value_or("");
  for (std::uint8_t number = 0; number <= raw(NoticeKind::other); ++number) {
    const std::string name(name_of(NoticeKind{number}));
    EXPECT_EQ(notice_kind_named(name), NoticeKind{number}) << name;
    EXPECT_NE(schema.find('"' + name + '"'), std::string::npos) << name;
  }
  EXPECT_EQ(notice_kind_named("from-a-later-release"), NoticeKind::other);
}

TEST(Notices, OldWarningsAreMigratedAndKeepTheirWords) {
  MadeUp report;
  report.notices = {{.kind = NoticeKind::no_debug_file, .subject = "app", .build_id = "0abc"},
                    {NoticeKind::no_samples}};
  report.is_migrated = true;
  const std::string json = to_json(report);
  ASSERT_EQ(json.find("notices"), std::string::npos);
  const Report old = parsed(json);
  EXPECT_EQ(old.notices, (std::vector<Notice>{{.kind = NoticeKind::no_debug_file,
                                               .build_id = "0abc",
                                               .message = all_notices(report)[0].message},
                                              {.message = all_notices(report)[1].message}}));
  EXPECT_EQ(to_json(old), json);
}

}  // namespace
}  // namespace heapspy
