import type { Command } from 'commander'
import { Config } from '../daemon/config.ts'
import { configOption, examples } from './terminal.ts'

export function addRelay(program: Command): void {
  program
    .command('relay')
    .description('run the relay')
    .addOption(configOption())
    .option('--json', 'log JSON lines')
    .addHelpText('after', examples('relay', 'relay --config /etc/craftbus/craftbus.toml --json'))
    .addHelpText(
      'after',
      '\nSIGHUP, or "reload" on standard input, reloads the config. SIGTERM, SIGINT or "stop" stops it. Type "help" for more.',
    )
    .action(async ({ config, json }: { config: string; json?: boolean }) => {
      // The other commands start sooner without the relay's libraries.
      const { serve } = await import('./serve.ts')
      await serve({ readConfig: () => new Config(config), json })
    })
}
