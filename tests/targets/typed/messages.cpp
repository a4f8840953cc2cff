// The compiler describes a message's class only in the library, so here it has no size or members.

#include <google/protobuf/struct.pb.h>

#include <cstdio>
#include <memory>
#include <string>
#include <vector>

struct App {
  std::vector<std::string> names{3000, std::string(600, 'n')};
  google::protobuf::ListValue audit;
};

std::unique_ptr<App> app;
google::protobuf::ListValue g_rejected;

int main() {
  app = std::make_unique<App>();
  for (int left = 5000; left > 0; --left)
    app->audit.add_values()->set_string_value(std::string(200, 'a'));
  for (int left = 2000; left > 0; --left)
    g_rejected.add_values()->set_string_value(std::string(200, 'r'));
  std::puts("ready");
  return std::fflush(stdout) != 0 || std::getchar() != EOF ? 1 : 0;
}
