# Sanitizers have nothing to add to these.
if get_option('b_sanitize') == 'none'
  foreach name, arguments : {
    'one_connection': ['errors: 0', '-DSLOTS=1'],
    'two_connections': ['errors: 0'],
    'needs_the_pin': ['pan:1: invalid end state', '-DBUG_NO_PIN'],
    'needs_the_timer': ['pan:1: invalid end state', '-DBUG_NO_TIMER'],
    'needs_the_exchange': ['pan:1: assertion violated', '-DBUG_NO_EXCHANGE'],
  }
    test('model_' + name, files('check'), args: arguments, suite: 'model', timeout: 300)
  endforeach
endif
