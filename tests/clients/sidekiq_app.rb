require 'sidekiq'
require 'sidekiq/api'

class Square
  include Sidekiq::Worker

  def perform(number)
    Sidekiq.redis { |redis| redis.rpush('squares', number * number) }
  end
end

# Run directly, it starts a Sidekiq server that loads this same file.
unless Sidekiq.server?
  ENV['REDIS_URL'] = "redis://127.0.0.1:#{ARGV[0]}"
  server = spawn('sidekiq', '-r', File.expand_path(__FILE__))
  begin
    10.times { |number| Square.perform_async(number) }
    squares = Array.new(10) { Sidekiq.redis { |redis| redis.blpop('squares', timeout: 60)[1].to_i } }
    raise squares.inspect unless squares.sort == Array.new(10) { |number| number * number }

    Square.perform_in(3600, 1)
    raise 'not scheduled' unless Sidekiq::Stats.new.scheduled_size == 1

    sleep 0.05 until Sidekiq::ProcessSet.new.size == 1
  ensure
    Process.kill('TERM', server)
    Process.wait(server)
  end
  raise 'not counted' unless Sidekiq::Stats.new.processed == 10

  puts 'done'
end
