# usage: perl work.pl keep|churn|native EXTENSION
use strict;
use DynaLoader;

my ($mode, $path) = @ARGV;
my $library = DynaLoader::dl_load_file($path, 0);
DynaLoader::dl_install_xsub("lose_block", DynaLoader::dl_find_symbol($library, "xs_lose_block"));
my @kept;
$| = 1;
print "ready\n";
while (1) {
    for my $index (1 .. 10) {
        my $entry = {key => $index, text => "x" x (500 + $index)};
        push @kept, $entry if $mode eq "keep";
    }
    lose_block() if $mode eq "native";
    select undef, undef, undef, 0.001;
}
