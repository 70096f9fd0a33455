import { simulate, simulateLinks } from '../test/support/simulation.ts'
import { serve } from './measure.ts'

serve({ simulate, simulateLinks })
