#include <gtest/gtest.h>

#include <random>
#include <string>
#include <vector>

#include "base/secrets.h"

namespace heapspy {
namespace {

// In these tables, what is between « and » has to be masked, and all else has to stay.
struct Marked {
  std::string plain;
  std::string masked;

  explicit Marked(std::string_view text) {
    constexpr std::string_view open = "«";
    constexpr std::string_view close = "»";
    for (bool is_secret = false;; is_secret = !is_secret) {
      const std::size_t mark = text.find(is_secret ? close : open);
      plain += text.substr(0, mark);
      masked += is_secret ? "***" : text.substr(0, mark);
      if (mark == std::string_view::npos) return;
      text.remove_prefix(mark + open.size());
    }
  }
};

void expect_masked(const std::vector<std::string>& marked_words) {
  std::vector<std::string> plain;
  std::vector<std::string> masked;
  for (const std::string& word : marked_words) {
    plain.push_back(Marked(word).plain);
    masked.push_back(Marked(word).masked);
  }
  EXPECT_EQ(mask_command(plain), masked);
  EXPECT_EQ(mask_command(masked), masked);
}

TEST(Secrets, AreMaskedInArgumentsScriptsAndTitles) {
  for (const std::string line : {
           "app --password=«x» --port=80",
           "app --password «x» --token «-x1y» -secret «x» -v",
           "app --api-key=«x» --apiKey «x» --client_secret=«x» --db-pass «123» --key «abc»",
           "java -Dfoo.secret=«x» -Djavax.net.ssl.keyStorePassword=«x» -Dpassword=«x» -Xmx1g",
           "env TOKEN=«x» PGPASSWORD=«x» AWS_SECRET_ACCESS_KEY=«/a+b» MYSQL_PWD=«x» app",
           "env SECRET_KEY_BASE=«x» DB_PASSWORD_2=«x» STRIPE_KEY=«x» app",
           "docker run -e TOKEN=«x» --env=DB_PASSWORD=«x» -u 1000:1000 image:1@sha256:ab",
           "mount -o user=me,password=«x»,vers=3",
           "app postgres://app:«x»@db:5432/shop redis://:«x»@cache amqp://a@b:«p/@s»@host",
           "app --url=https://«x»@host/repo a://u:«x»@h,b://v:«y»@h",
           "app https://host/v1?user=me&api_key=«x»&page=2 http://h:80/?key=«x»#top",
           "app jdbc:mysql://db/shop?user=me&password=«x» jdbc:oracle:thin:scott/«x»@db:1521",
           "app root:«x»@tcp(db:3306)/shop Server=db;Uid=me;Pwd=«x»;Pooling=true",
           "app https://hooks.slack.com/services/«T0/B0/x»",
           "curl -H Authorization: Bearer «x» http://host",
           "curl -H Authorization: Basic «x» -H X-Api-Key:«x» http://host",
           "curl -u me:«x» -ume:«x» --user=me:«x» -sSu me:«x» --proxy-user me:«x» http://host",
           "sudo /usr/bin/mysqldump -u root -p«x» shop",
           "mysql -p«SECRET» shop",
           "app -u me -privateKey «x» --with-password=«x»",
           "app -uroot -p«hunter2»",
           "app -p«Hunter»",
           "sshpass -p «x» ssh -p 22 host",
           "redis-server --requirepass «x» --masterauth «x» --port 6379",
           "redis-cli -p 6379 -a «x» ping",
           "smbclient -U me%«x»",
           "openssl rsa -passin «pass:x»",
           R"(app --config={"user":"me","password":"«x»","pin":«1234»,"auth":{"token":"«x»"}})",
           R"(app {\"secret\":\"«x»\",\"port\":80} {"tokens":[«"a","b"»]})",
           "app «ghp_0000000000000000aaaa» --id=«AKIA0000000000000000» «eyJ0000000000.eyJ00000.x»",
           "app --model «sk-0000000000000000aaaa»",
           // Nothing in these is a credential.
           "app --port=80 --key-count 5 --password-file /path --password-file=/path -p 8080",
           "app --key /etc/tls.key --tls-key=server.pem --sort-key name --max-tokens 4096",
           "app --token-ttl=60 --secret-name db --auth-mode basic --keyboard us --tokenizer bpe",
           "psql --no-password shop --password --host db --use-token=true --passes 2 --pass 2",
           "mysql -u root -p shop -P3306",
           "gcc -pthread -pedantic -print0 -p8080:80 -u name -port=80",
           "app http://host:8080/a@b ssh://git@host:22/repo postgres://app@db git@host:repo",
           "app auth:8080 secret://name docker://nginx:latest mailto:me@host --author me",
           "env PWD=/srv TOKEN= npm_config_registry_mirror=a PASSWORD=$PASSWORD app",
           "java -cp /a.jar:/b@2/c.jar -Dmax_tokens=4096",
           "nginx: worker process",
           "sshd: me@pts/0",
           "postgres: 16/main: app shop 10.0.0.1(5432) idle",
       }) {
    SCOPED_TRACE(line);
    std::vector<std::string> words = {""};
    for (const char c : line) c == ' ' ? words.emplace_back() : words.back() += c;
    expect_masked(words);
    expect_masked({"sh", "-c", line});
    expect_masked({line});
  }
}

TEST(Secrets, AreMaskedWholeWhateverIsInThem) {
  for (const std::vector<std::string>& words : std::vector<std::vector<std::string>>{
           {"app", "--password=«a b;c=d,e\"f»", "--password", "«a b»", "", "TOKEN=«a b&c»"},
           {"app", "host=db password=«x» dbname=shop", "password=«x» host=db"},
           {"app", "host=db password = '«a b»' port=1", "Server=db;Password=«a b»;Uid=me"},
           {"curl", "-H", "Authorization: Bearer «x»", "-H", "Cookie: «a=1; b=2»", "-H", "A: b"},
           {"curl", "--header=Authorization: Basic «x»", "-d", R"({"token": "«a\"b»", "n": 1})"},
           {"sh", "-c", "TOKEN='«a b»' app --password \"«a b»\"; export SECRET=«x»; exec app"},
           {"sh", "-c", "curl -H 'Authorization: Bearer «x»' 'http://h/?token=«x»' | jq ."},
           {"sh", "-c", "ssh host \"sh -c 'mysql -p«x» shop'\" && mysql -p«'a b'» shop"},
           {"sh", "-c", "OPTIONS=\"-v --password «x»\" app"},
           {"env", "OPTIONS=--password «x» -v", "JAVA_OPTS=-Da.secret=«x» -Db=c"},
           {"python3", "-c", "connect(user='me', password='«x»'); run(['a', '--token', '«x»'])"},
           {"sh", "-c", R"(app --password=«a\ b» --token «a\ b» --secret=«'a'"'"'b'» -v)"},
           {"mysql", "-e", "CREATE USER me IDENTIFIED BY '«x»'"},
           {"redis-server", "--requirepass «x»"},
           {"app", "-----BEGIN PRIVATE KEY-----«\nabc\n»"},
           {"app", "postgres://app:«cut»..."},
           {"/data/token=1/app", "--password"},
           {},
       })
    expect_masked(words);
}

TEST(Secrets, AreMaskedInTheStringsOfSourceLines) {
  for (const char* line : {
           R"(kept.append("postgres://app:«hunter2»@db/" + str(now)))",
           R"(connect(user="me", password="«hunter2»", port=port))",
           R"(const char* api_key = strdup("«hunter2»");)",
           R"(static char password[SIZE] = "«hunter2»";)",
           R"(std::string secret("«hunter2»");)",
           R"(strcpy(user->password, "«hunter2»");)",
           R"(#define TOKEN "«hunter2»")",
           R"(let token: &str = "«hunter2»";)",
           R"(setenv("API_TOKEN", "«hunter2»", 1);)",
           R"(kept.append({"user": "someone", 'password': b'«hunter2»'}))",
           R"(password = """«hunter2»""")",
           R"(config["password"] = "«hunter2»")",
           R"(headers = {"Authorization": "«Bearer hunter2»"})",
           R"(open("host=db password=«hunter2» port=1");)",
           R"(run(["mysql", "-p«hunter2»", "--token", "«hunter2»"]))",
           R"(key = "«0a1b2c3d4e5f6a7b»")",
           R"(keep(x)  # password=«hunter2»)",
           R"(use("«ghp_0000000000000000aaaa»");)",
           R"(token = next_token(lexer);)",
           R"(char* token = strtok(line, " \t\n");)",
           R"(login(user, password=password, mode="plain"))",
           R"(password = config["password"] or os.getenv("PASSWORD"))",
           R"(cache[key] = "value"; key = "session-" + name;)",
           R"(asprintf(&dsn, "user=%s password=%s", user, password);)",
           R"(url = f"postgres://{user}:{password}@db" + "password=" + word + "&a=b")",
           R"(auto* token = new Token(Kind::name, 'x');)",
       }) {
    const Marked marked(line);
    EXPECT_EQ(mask_source_line(marked.plain), marked.masked);
    EXPECT_EQ(mask_source_line(marked.masked), marked.masked);
  }
}

// A search that went back over the text would not end within the test's deadline.
TEST(Secrets, AreFoundAfterAMegabyteOfAnything) {
  for (const std::string piece : {"a", "key=", "key=/,", "a://", ":@", "\\", "a ", "-p ", "]"}) {
    std::string text;
    while (text.size() < 1 << 20) text += piece;
    const std::vector<std::string> command = {"app", text, "-v", "--token=x"};
    EXPECT_EQ(mask_command(command).back(), "--token=***");
    EXPECT_TRUE(mask_source_line(text + " a://b:secret@c").ends_with("b:***@c"));
  }
}

TEST(Secrets, AreFoundAfterAnyMixOfSyntax) {
  const std::vector<std::string> pieces = {
      "password", "key", "=", ":", " ", "\"", "'", "\\", "://", "@", "-",      "-p",  "-u",  "[",
      "]",        "{",   "}", ",", ";", "(",  "$", "x",  "# ",  "/", "Bearer", "...", "\xff"};
  std::mt19937 random(1);
  for (int round = 0; round < 20'000; ++round) {
    std::string text;
    for (auto count = random() % 12; count > 0; --count) text += pieces[random() % pieces.size()];
    const std::vector<std::string> command = {text, text, "-v", "--token=x"};
    ASSERT_EQ(mask_command(command).back(), "--token=***") << text;
    ASSERT_TRUE(mask_source_line(text + " ghp_0000000000000000").ends_with("***")) << text;
  }
}

}  // namespace
}  // namespace heapspy
