# frozen_string_literal: true

require 'dalli'
require 'json'
require 'minitest/autorun'

# Dalli, in the binary protocol.
class DalliTest < Minitest::Test
  SERVER = "127.0.0.1:#{ENV.fetch('SERVER_PORT')}"
  HOUR = 'RouterError::2015062216'
  TTL = 3600

  def setup
    @client = Dalli::Client.new(SERVER, socket_timeout: 30)
    @client.flush
  end

  def record(hour, event)
    number = @client.incr("#{hour}::counter", 1, TTL, 1)
    assert @client.add("#{hour}::#{number}", JSON.generate(event), TTL, raw: true)
    number
  end

  def test_the_last_ten_events_come_back_around_a_gap
    assert_equal((1..293).to_a, (1..293).map { |n| record(HOUR, { n: n }) })
    refute @client.add("#{HOUR}::293", 'overwritten', TTL)
    @client.delete("#{HOUR}::290")

    expected = ((284..293).to_a - [290]).to_h { |n| ["#{HOUR}::#{n}", %({"n":#{n}})] }
    assert_equal expected, @client.get_multi((284..293).map { |n| "#{HOUR}::#{n}" })
  end

  def test_a_day_is_one_multiget
    2.times { record(HOUR, {}) }
    day = (0..23).map { |hour| format('RouterError::20150622%02d::counter', hour) }
    assert_equal({ "#{HOUR}::counter" => '2' }, @client.get_multi(day))
  end

  def test_incr_without_a_default_does_not_create
    assert_nil @client.incr('absent')
  end

  def test_cas
    @client.set('cart', [])
    _, stale = @client.get_cas('cart')
    assert(@client.cas('cart') { |cart| cart + ['tea'] })
    refute @client.set_cas('cart', ['coffee'], stale)
    refute @client.delete_cas('cart', stale)
    assert_equal ['tea'], @client.get('cart')
  end

  def test_touch_and_gat
    @client.set('k', 'v')
    assert @client.touch('k', TTL)
    assert_nil @client.touch('absent', TTL)
    assert_equal 'v', @client.gat('k', TTL)
  end

  def test_quiet_writes
    @client.multi do
      @client.set('a', 1)
      @client.set('b', 2)
      @client.delete('b')
    end
    assert_equal({ 'a' => 1 }, @client.get_multi('a', 'b'))
  end

  def test_stats_and_version
    @client.reset_stats
    @client.get('absent')
    assert_equal '1', @client.stats[SERVER]['get_misses']
    assert_match(/\A1\.6\.\d+\z/, @client.version[SERVER])
  end
end
