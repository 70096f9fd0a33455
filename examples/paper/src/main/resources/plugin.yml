name: CraftbusExample
version: "1"
main: example.ExamplePlugin
api-version: "1.21.4"
folia-supported: true
commands:
  hat:
    description: Wear a hat on every server
    usage: /hat <name>
  msg:
    description: Whisper to a player on any server
    usage: /msg <player> <text>
  pay:
    description: Pay a player on any server
    usage: /pay <player> <coins>
