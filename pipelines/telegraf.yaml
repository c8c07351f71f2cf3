# Telegraf's Kafka output, in its default data_format of "influx". Needs the line-protocol extra.
#   cpu,cpu=cpu-total,host=web-1 usage_idle=91.5,usage_user=6.2 1736121600000000000
# Each series, such as cpu{cpu=cpu-total,host=web-1}, gets its own model.
name: hosts
kafka: {bootstrap_servers: "127.0.0.1:9092", input: telegraf, output: host-scores}
events:
  format: line-protocol
  where: {name: [cpu, mem]}
  use: [cpu.usage_user, cpu.usage_iowait, mem.used_percent]
model:
  direction: {cpu.usage_iowait: up, mem.used_percent: up}
