<?php
// usage: php work.php keep|churn|native EXTENSION
[, $mode, $path] = $argv;
ini_set("memory_limit", "-1");
$extension = FFI::cdef("void lose_block(void);", $path);
$kept = [];
echo "ready\n";
while (true) {
    for ($index = 0; $index < 10; $index++) {
        $text = str_repeat("x", 1000 + $index);
        if ($mode == "keep") $kept[] = $text;
    }
    if ($mode == "native") $extension->lose_block();
    usleep(1000);
}
