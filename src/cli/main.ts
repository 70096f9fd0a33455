#!/usr/bin/env node
const args = process.argv.slice(2)

// Loading the relay takes most of a second, and SIGHUP would end the process meanwhile. The config is read afterwards.
if (args[0] === 'relay') process.on('SIGHUP', () => {})

const { runCommand } = await import('./program.ts')
await runCommand(args)
