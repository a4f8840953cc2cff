# usage: ruby work.rb keep|churn|native EXTENSION
require "fiddle"

mode, path = ARGV
lose_block = Fiddle::Function.new(Fiddle.dlopen(path)["lose_block"], [], Fiddle::TYPE_VOID)
Entry = Struct.new(:key, :value)
kept = nil
$stdout.sync = true
puts "ready"
loop do
  100.times do |index|
    entry = Entry.new(index, kept)
    kept = entry if mode == "keep"
  end
  lose_block.call if mode == "native"
  sleep 0.001
end
