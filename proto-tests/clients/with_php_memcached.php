<?php

// php-memcached, on libmemcached, in both protocols, and PHP's sessions on top of it.

declare(strict_types=1);

const TTL = 3600;

$port = (int) getenv('SERVER_PORT');

$expect = function (mixed $expected, mixed $actual): void {
    if ($expected !== $actual) {
        throw new AssertionError('expected ' . json_encode($expected) . ', got ' . json_encode($actual));
    }
};

$connect = function (bool $binary) use ($port): Memcached {
    $client = new Memcached();
    $client->setOptions([Memcached::OPT_BINARY_PROTOCOL => $binary, Memcached::OPT_TCP_NODELAY => true]);
    $client->addServer('127.0.0.1', $port);
    return $client;
};

// First, while the server is empty. getAllKeys walks `stats cachedump`, and memcached lists
// there only the items that its background thread has moved to the cold list, hence the wait.
$client = $connect(false);
$client->setMulti(['ada' => 1, 'grace' => 2]);
for ($tries = 0; count($keys = $client->getAllKeys() ?: []) < 2 && $tries < 100; $tries++) {
    usleep(100_000);
}
sort($keys);
$expect(['ada', 'grace'], $keys);

foreach ([true, false] as $binary) {
    $client = $connect($binary);
    $expect(true, $client->flush());

    // Write an hour's events. Only the binary protocol can create a counter as it increments.
    $hour = 'RouterError::2015062216';
    if (!$binary) {
        $expect(true, $client->add("$hour::counter", 0, TTL));
    }
    foreach (range(1, 293) as $n) {
        $number = $binary ? $client->increment("$hour::counter", 1, 1, TTL) : $client->increment("$hour::counter");
        $expect($n, $number);
        $expect(true, $client->add("$hour::$number", json_encode(['n' => $n]), TTL));
    }
    $expect(false, $client->add("$hour::293", 'overwritten', TTL));

    // A day's counts, then the last ten events around a gap.
    $day = array_map(fn ($h) => sprintf('RouterError::20150622%02d::counter', $h), range(0, 23));
    $expect(["$hour::counter" => 293], array_map('intval', $client->getMulti($day)));
    $expect(true, $client->delete("$hour::290"));
    $last = $client->getMulti(array_map(fn ($n) => "$hour::$n", range(284, 293)));
    $expect(
        [284, 285, 286, 287, 288, 289, 291, 292, 293],
        array_map(fn ($event) => json_decode($event)->n, array_values($last))
    );

    $expect(false, $client->increment('absent'));
    $expect(Memcached::RES_NOTFOUND, $client->getResultCode());

    $client->set('cart', []);
    $cas = $client->get('cart', null, Memcached::GET_EXTENDED)['cas'];
    $expect(true, $client->cas($cas, 'cart', ['tea']));
    $expect(false, $client->cas($cas, 'cart', ['coffee']));
    $expect(Memcached::RES_DATA_EXISTS, $client->getResultCode());
    $expect(['tea'], $client->get('cart'));

    $expect(true, $client->touch('cart', TTL));
    $expect(false, $client->touch('absent', TTL));

    $server = "127.0.0.1:$port";
    $expect(1, preg_match('/^1\.6\.\d+$/', $client->getVersion()[$server]));
    $hits = $client->getStats()[$server]['get_hits'];
    $client->get('cart');
    $expect($hits + 1, $client->getStats()[$server]['get_hits']);
}

session_start(['save_handler' => 'memcached', 'save_path' => "127.0.0.1:$port"]);
$_SESSION['user'] = 1001;
session_write_close();
$_SESSION = [];
session_start();
$expect(['user' => 1001], $_SESSION);
session_write_close();
$expect('user|i:1001;', $client->get('memc.sess.key.' . session_id()));

echo "OK\n";
