"""Users' own functions, which a study names as `module:function`."""
